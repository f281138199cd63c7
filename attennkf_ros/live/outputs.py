"""Publishing each estimate, on the topics that have a reader and no rival."""

from attennkf_ros.config import NodeConfig
from attennkf_ros.core import output
from attennkf_ros.drivers import wire
from attennkf_ros.estimator import Estimator
from attennkf_ros.live.controller_messages import SportStateWriter, WorldTwistWriter
from attennkf_ros.live.link import ODOMETRY, SPORT_STATE, Link, Log
from attennkf_ros.live.rivals import RivalWatch
from attennkf_ros.status import Status


class Outputs:
    """A controller that knows no status keeps its last value, so its topics keep coming whatever the status."""

    def __init__(self, link: Link, log: Log, config: NodeConfig, estimator: Estimator) -> None:
        self._log, self._config, out = log, config, estimator.out
        self._writer = wire.OdometryWriter(config.odom_frame, config.base_link_frame)
        self._corrected, self._raw = (out[b : b + output.VELOCITY_WORLD].data for b in (output.CORRECTED, output.RAW))
        self._twist_writer = WorldTwistWriter(config, out)
        self._sport_writer = SportStateWriter(config, estimator.row, out)
        self.odom = RivalWatch(link.advertise(config.odom_topic, ODOMETRY))
        self._odom_raw, self._raw_wanted = link.advertise("odom_raw", ODOMETRY), False
        self._twist = RivalWatch(link.advertise("odom_world_twist", ODOMETRY))
        self.watches = [self.odom, self._twist]
        self._sport, self._sport_sent = None, False
        if config.sport_state_topic:
            self._sport = RivalWatch(link.advertise(config.sport_state_topic, SPORT_STATE))
            self.watches.append(self._sport)
        self.standing_by = False  # for another estimator, which sends all of these

    def count_subscribers(self) -> None:
        for watch in self.watches:
            watch.count_subscribers(self.standing_by)
        self._raw_wanted = not self.standing_by and self._odom_raw.count_subscribers() > 0

    def publish(self, stamp: bytes, status: Status) -> None:
        if (sport := self._sport) and sport.wanted:
            sport.send(self._sport_writer.write(stamp, status))
            self._sport_sent = True
        if self.odom.wanted:
            self.odom.send(self._writer.odometry(stamp, self._corrected))
        if self._twist.wanted:
            self._twist.send(self._twist_writer.write(stamp))
        if self._raw_wanted:
            self._odom_raw.send(self._writer.odometry(stamp, self._raw))

    def repeat_invalid(self) -> None:
        """While there is no new estimate, the last SportModeState must not go on saying that it is good."""
        if self._sport and self._sport.wanted and self._sport_sent:
            self._sport.send(self._sport_writer.repeat(Status.INVALID))

    def look_for_rivals(self, now: float, outranked: bool, holding_out: bool) -> str:
        """The error to report, if any. The arguments are what the status topic shows of other estimators."""
        for watch in self.watches:
            was_seen = watch.seen
            watch.poll(now, holding_out)
            if watch.seen and not (was_seen or outranked):
                self._log.warning(f"another node publishes {watch.topic.name}, so ours is withheld")
        self.standing_by = outranked and self.odom.topic.count_other_publishers() > 0
        self.count_subscribers()
        if self.standing_by:
            return f"another node publishes {self.odom.topic.name}: it is an estimator, so this one stands by"
        return "; ".join(self._errors())

    def _errors(self) -> list[str]:
        chosen = {"odom_topic": self.odom}
        if self._sport and self._config.sport_state_topic != NodeConfig.sport_state_topic:
            chosen["sport_state_topic"] = self._sport
        errors = [
            f"another node publishes {watch.topic.name}, so ours is withheld: stop or remap it, or change {setting}"
            for setting, watch in chosen.items()
            if watch.seen
        ]
        if not errors and self.odom.contested:
            return ["a second estimator publishes beside this one: stop it, or remap it"]
        return errors
