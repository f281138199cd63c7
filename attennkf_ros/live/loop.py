"""The live estimator's one thread: samples in, estimates and a status out."""

import gc
import math
import time
from typing import Any

from attennkf_ros.config import InputConfig, NodeConfig
from attennkf_ros.core.flags import STARTING
from attennkf_ros.core.output import ACCEPTED, FLAGS, T
from attennkf_ros.drivers.messages import MessageInput
from attennkf_ros.live.freshness import Pace
from attennkf_ros.live.link import STATUS, Link, Log, Source
from attennkf_ros.live.outputs import Outputs
from attennkf_ros.live.rivals import FORGET_S
from attennkf_ros.live.start import PromptEstimator
from attennkf_ros.live.status_topic import StatusTopic
from attennkf_ros.sdk import roll_on_simulated_feet
from attennkf_ros.status import Status, status_of
from attennkf_ros.system.process import Running

SERVICE_PERIOD_S = 0.02  # 50 Hz, the usual rate of a SLAM package's map transform
GRAPH_PERIOD_S = 0.2  # graph queries are too dear to make more often
REPORT_PERIOD_S = 1.0  # diagnostic_updater's default
LISTEN_FIRST_S = 1.0  # enough to hear any odometry of 1 Hz or more


class LiveEstimator:
    """Give `messages` to a Source, and that to `spin`. The ROS node extends the methods with no underscore."""

    def __init__(
        self,
        estimator: PromptEstimator,
        inputs: InputConfig,
        config: NodeConfig,
        link: Link,
        log: Log,
        outputs: Outputs | None = None,
        name: str = "attennkf",
        use_sim_time: bool = False,
    ) -> None:
        self.estimator, self.config, self.log, self.use_sim_time = estimator, config, log, use_sim_time
        self._out: Any = estimator.out.data  # which gives plain floats, far quicker to compare than NumPy's
        self.messages = MessageInput(inputs, estimator.row, self._on_sample, estimator.config.robot)
        self.messages.on_simulator = self._on_simulator
        self.outputs = outputs or Outputs(link, log, config, estimator)
        self.status = StatusTopic(
            link.advertise("odom_status", STATUS),
            log,
            f"{name}: odometry",
            estimator.config.robot,
            self.outputs.odom.topic.name,
        )
        self._flags, self._last_t, self._conflict, self._doubt = -1.0, -math.inf, "", ""
        self._answered, self._answered_at, self.stale = False, -math.inf, True
        self._behind, self._pace = False, Pace()

    def _on_simulator(self) -> None:
        self.log.info(roll_on_simulated_feet(self.estimator))

    @property
    def starting(self) -> bool:
        return self._flags < 0 or bool(int(self._flags) & STARTING)

    def _on_sample(self, stamp: bytes) -> None:
        out = self._out
        ready = self.estimator.step_row()
        if out[ACCEPTED]:
            self._answered = True
            if ready and out[T] < self._last_t:
                if self.use_sim_time or self.messages.clock.from_simulator:
                    self.log.info("simulated time ran backwards; starting again")
                    return self.restart()
                self.log.warning(f"the clock stepped back {self._last_t - out[T]:.2f} s; the pose is kept")
            self._last_t = out[T]
        behind = self._source.backlog.exceeds(self.config.sensor_timeout)
        if out[FLAGS] != self._flags or behind != self._behind or self.stale and self._answered:
            self._flags, self._behind, self.stale = out[FLAGS], behind, self.stale and not self._answered
            self.report()  # before the estimate that it describes
        if out[ACCEPTED]:
            self.publish(stamp, ready)
        self.estimator.catch_up()

    def publish(self, stamp: bytes, ready: bool) -> None:
        """After each accepted sample. `ready`: there is an estimate."""
        if ready:
            self.outputs.publish(stamp, self.status.status)

    def restart(self) -> None:
        self.estimator.reset()
        self._flags, self._last_t = STARTING, -math.inf
        self.report()

    def awaited(self) -> list[str]:
        return ([f"samples on {self._source.topic}"] if self.stale else []) + self._source.awaited()

    def warnings(self) -> list[str]:
        """Faults of the input that the estimator cannot see. Each makes the status DEGRADED."""
        return [self._doubt]

    def report(self) -> None:
        status, reasons = status_of(int(self._flags)), [self.estimator.problem]
        if self.stale:
            status, reasons = Status.INVALID, ["stale input", *(reasons if self.estimator.dropped else [])]
        elif self._behind:
            status, reasons = Status.INVALID, ["the estimator is behind its input"]
        elif any(warnings := self.warnings()):
            status, reasons = max(status, Status.DEGRADED), [*reasons, *warnings]
        if status == Status.INVALID:
            reasons += [self.messages.problem, *(f"waiting for {what}" for what in self.awaited())]
        if self._conflict:
            status, reasons = Status.INVALID, [self._conflict]
        self.status.set(status, "; ".join(filter(None, reasons)))

    def _look_for_rivals(self, now: float) -> str:
        status, has_input = self.status, now - self._answered_at < FORGET_S
        status.poll(now, has_input)
        holding_out = has_input and status.beside_estimator and not status.outranked
        return self.outputs.look_for_rivals(now, status.outranked, holding_out)

    def listen_first(self) -> None:
        """If a topic is taken, find out before sending anything: its owner may be walking a robot."""
        deadline, watches = time.monotonic() + LISTEN_FIRST_S, self.outputs.watches
        while time.monotonic() < deadline and any(w.topic.count_other_publishers() and not w.seen for w in watches):
            time.sleep(SERVICE_PERIOD_S)
            self._look_for_rivals(time.monotonic())

    def serve(self, now: float, graph_due: bool) -> None:
        """Every SERVICE_PERIOD_S."""
        if (self.use_sim_time or self.messages.clock.simulated) and self._answered_at > -math.inf:
            self._pace.add(self.estimator.stamp_s, self._answered_at)
        self.outputs.count_subscribers()
        if self.stale or self.starting:
            self.outputs.repeat_invalid()
        if (doubt := self.messages.clock.doubt) != self._doubt:
            self._doubt = doubt
            self.report()

    def watch_graph(self, now: float) -> None:
        """Every GRAPH_PERIOD_S."""
        self._source.discover()
        if (conflict := self._look_for_rivals(now) or self._source.fault) != self._conflict:
            self._conflict = conflict
            self.report()
        self.status.share(self.outputs.standing_by)

    def diagnose(self) -> None:
        """Every REPORT_PERIOD_S."""
        self.report()
        self.status.log(starting=self.starting and not self._conflict)
        self.status.send()  # another estimator may have come, spoken and gone before discovery showed it

    def spin(self, source: Source, running: Running) -> None:
        self._source = source
        self.report()
        self.watch_graph(time.monotonic())
        gc.collect()
        gc.freeze()  # later collections then have next to nothing to walk
        service_due = graph_due = now = time.monotonic()
        report_due = now + REPORT_PERIOD_S
        while running.yes:
            source.pump()
            now = time.monotonic()
            if self._answered:
                self._answered, self._answered_at = False, now
            elif not self.stale and now - self._answered_at > self.config.sensor_timeout * self._pace.slowdown:
                self.stale = True
                self.report()
            if now < service_due:
                continue
            service_due = now + SERVICE_PERIOD_S
            if now >= report_due:
                report_due = now + REPORT_PERIOD_S
                self.diagnose()
            self.serve(now, now >= graph_due)
            if now >= graph_due:
                graph_due = now + GRAPH_PERIOD_S
                self.watch_graph(now)
        self.status.set(Status.INVALID, "the estimator has stopped")
        self.outputs.repeat_invalid()
