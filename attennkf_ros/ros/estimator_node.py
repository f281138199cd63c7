"""The estimator node: a driver's topics in, /odom out, on one thread."""

import gc
import math
import time
from typing import Any

from rcl_interfaces.msg import SetParametersResult

from attennkf_ros.config import GROUPS, Config, make_configs
from attennkf_ros.core.flags import STARTING
from attennkf_ros.core.maths.rotations import matrix_from_rpy, yaw_of
from attennkf_ros.core.output import ACCEPTED, FLAGS, T
from attennkf_ros.estimator import Estimator
from attennkf_ros.inputs.messages import MessageInput
from attennkf_ros.ros import parameters
from attennkf_ros.ros.common import Running, run_node
from attennkf_ros.ros.controller_state import ControllerState
from attennkf_ros.ros.description import with_description
from attennkf_ros.ros.freshness import Pace
from attennkf_ros.ros.health import Health
from attennkf_ros.ros.outputs import Outputs
from attennkf_ros.ros.outside_pose import OutsidePose
from attennkf_ros.ros.requests import Requests
from attennkf_ros.ros.save_learned import offer_saving
from attennkf_ros.ros.sources import StateSource, TopicSource, in_namespace
from attennkf_ros.ros.start_log import saying_if_it_compiles, start_line
from attennkf_ros.ros.state_sensors import StateSensors
from attennkf_ros.ros.static_frames import StaticFrames
from attennkf_ros.ros.visuals import Visuals
from attennkf_ros.status import Status, status_of

SERVICE_PERIOD_S = 0.02  # 50 Hz, the usual rate of a SLAM package's map transform
GRAPH_PERIOD_S = 0.2  # graph queries are too dear to make more often
DIAGNOSTICS_PERIOD_S = 1.0  # diagnostic_updater's default
LISTEN_FIRST_S = 1.0  # enough to hear any odometry of 1 Hz or more
UNMOVED = 0.05  # m or rad from the start
SLIGHT_TURN_RAD = 0.1  # of the IMU's mounting, which the running filter absorbs


class EstimatorNode:
    def __init__(self, running: Running) -> None:
        self._node, given = parameters.open_node("attennkf", *GROUPS)
        node = self._node
        config, inputs, self._config = make_configs(settings := with_description(node, given, running))
        inputs = in_namespace(inputs, given)
        parameters.declare(node, config, inputs, self._config)
        with saying_if_it_compiles(node.get_logger()), running.stoppable_at_once():
            self._estimator = estimator = Estimator(config)  # compiles before anything is subscribed
        node.get_logger().info(start_line(estimator, self._config))
        self._out = estimator.out
        self._cells: Any = self._out.data  # which gives plain floats, far quicker to compare than NumPy's
        self._use_sim_time = given["use_sim_time"]

        self._messages = MessageInput(inputs, estimator.row, self._on_sample, config.robot)
        self._outputs = Outputs(node, self._config, self._out)
        self._health = Health(node, estimator, self._messages)
        self._visuals = Visuals(node, estimator, self._config)
        self._controller_state = ControllerState(node, self._config, self._out)
        self._sensors = StateSensors(node, inputs, config.robot, self._config.base_link_frame, estimator.row)
        if self._config.pose_topic:
            offer_saving(node, estimator, settings)
        node.add_on_set_parameters_callback(self._on_parameters)
        self._requests = Requests(node, estimator, self._config.odom_frame, self._reset, self._visuals.clear)
        self._static = StaticFrames(node, config, self._config.base_link_frame, given)
        self._outside: OutsidePose | None = None
        if self._config.pose_topic:
            self._outside = OutsidePose(node, self._config, estimator, self._static.tree, self._outputs.tf)
        self._listen_first()
        self._source = (TopicSource if inputs.source == "topics" else StateSource)(node, inputs, self._messages)

        self._flags, self._last_t, self._rival_error = -1.0, -math.inf, ""
        self._answered, self._answered_at, self._stale = False, -math.inf, True
        self._behind, self._skewed_s, self._pace = False, 0.0, Pace()
        self._imu_warning, self._imu_refusals = "", set[str]()
        self._resume_at: tuple[Any, float, float, float] | None = None

    def _listen_first(self) -> None:
        """If /odom is taken, find out before sending anything: its owner may be walking a robot."""
        rival, deadline = self._outputs.odom_rival, time.monotonic() + LISTEN_FIRST_S
        while rival.shared and not rival.seen and time.monotonic() < deadline:
            time.sleep(SERVICE_PERIOD_S)
            self._outputs.look_for_rivals(time.monotonic(), self._health.count_other_estimators() > 0)

    def _on_sample(self, stamp: bytes) -> None:
        out = self._cells
        ready = self._estimator.step_row()
        if out[ACCEPTED]:
            self._answered = True
            if ready and out[T] < self._last_t and self._on_clock_step():
                return
            self._last_t = out[T]
        behind = self._source.backlog.exceeds(self._config.sensor_timeout)
        if out[FLAGS] != self._flags or behind != self._behind or self._stale and self._answered:
            self._flags, self._behind, self._stale = out[FLAGS], behind, self._stale and not self._answered
            self._report()  # before the estimate that it describes
            if ready and self._resume_at:
                self._estimator.set_pose(*self._resume_at[:2])
                self._estimator.widen(*self._resume_at[2:])
                self._resume_at = None
                return
        if ready and out[ACCEPTED]:
            self._outputs.publish(stamp)
            for topic in self._controller_state.watched:
                topic.publish(stamp)
            if self._outside:
                self._outside.publish(stamp)
        if self._sensors.watched and out[ACCEPTED]:
            self._sensors.publish(stamp)

    def _on_clock_step(self) -> bool:
        """True if the estimate was discarded."""
        if self._use_sim_time:
            self._node.get_logger().info("simulated time ran backwards; starting again")
            self._restart()
        else:
            self._node.get_logger().warning(
                f"the clock stepped back {self._last_t - self._out[T]:.2f} s; the pose is kept"
            )
        return bool(self._use_sim_time)

    def _restart(self) -> None:
        self._estimator.reset()
        self._visuals.clear()
        self._flags, self._last_t, self._resume_at = STARTING, -math.inf, None
        self._report()

    def _follow_static_frames(self) -> None:
        if self._static.poll():
            self._outputs.fit_into(self._static.tree)
        if self._outputs.publish_tf:
            self._static.warn_once(self._outputs.layout.note)
        if config := self._static.remounted(self._messages.imu_frames.name, self._estimator.config):
            self._remount(config)

    def _remount(self, config: Config) -> None:
        """A slight change is applied as the filter runs. After a larger one it restarts from the same pose."""
        latest = self._estimator.estimate
        turn = matrix_from_rpy(*config.imu_rpy) - matrix_from_rpy(*self._estimator.config.imu_rpy)
        yaw, resume_at = yaw_of(*latest.orientation), self._resume_at
        has_moved = max(*abs(latest.position[:2]), abs(yaw)) > UNMOVED  # otherwise a fresh start has the truer height
        self._estimator.remount(config)
        if has_moved and abs(turn).max() < SLIGHT_TURN_RAD:
            return
        if has_moved:
            sigmas = latest.pose_covariance.diagonal() ** 0.5
            resume_at = latest.position, yaw, float(sigmas[:3].max()), float(sigmas[5])
        self._restart()
        self._resume_at = resume_at

    def _reset(self) -> None:
        self._messages.reset()
        self._restart()

    def _on_parameters(self, changes: list[Any]) -> Any:
        if any(change.name == "use_sim_time" and change.value != self._use_sim_time for change in changes):
            return SetParametersResult(successful=False, reason="use_sim_time is read only at start-up")
        for change in changes:
            if change.name == "publish_tf":
                self._outputs.publish_tf = change.value
        return SetParametersResult(successful=True)

    @property
    def _starting(self) -> bool:
        return self._flags < 0 or bool(int(self._flags) & STARTING)

    def _awaited(self) -> list[str]:
        silent = [f"samples on {self._source.subscriptions[0].topic_name}"] if self._stale else []
        return silent + self._source.awaited()

    def _report(self) -> None:
        status, reasons = status_of(int(self._flags)), [self._estimator.problem]
        if self._stale:
            status, reasons = Status.INVALID, ["stale input", *(reasons if self._estimator.dropped else [])]
        elif self._behind:
            status, reasons = Status.INVALID, ["the estimator is behind its input"]
        elif self._skewed_s > 2 * GRAPH_PERIOD_S and status != Status.INVALID:
            status, reasons = Status.DEGRADED, [*reasons, "timing: JointState and Imu stamps are over 50 ms apart"]
        if self._imu_warning and status != Status.INVALID:
            status, reasons = Status.DEGRADED, [*reasons, self._imu_warning]
        if status == Status.INVALID:
            reasons += [self._messages.problem, *(f"waiting for {what}" for what in self._awaited())]
        if self._rival_error:
            status, reasons = Status.INVALID, [self._rival_error]
        self._health.set_status(status, "; ".join(filter(None, reasons)))

    def _watch_graph(self, now: float) -> None:
        self._follow_static_frames()
        error = self._outputs.look_for_rivals(now, beside_estimator=self._health.count_other_estimators() > 0)
        if error != self._rival_error:
            self._rival_error = error
            self._report()
        self._health.share_status_topic(self._outputs.odom_rival.seen)
        self._skewed_s = self._skewed_s + GRAPH_PERIOD_S if self._messages.pairer.problem else 0.0
        self._source.discover()
        self._requests.count_publishers()
        self._visuals.count_subscribers()
        self._controller_state.count_subscribers()
        self._sensors.count_subscribers()
        if self._outside:
            self._outside.watch_graph(now)

    def _name_second_imu(self) -> None:
        frames = self._messages.imu_frames
        refusal, frames.refusal = frames.refusal, ""  # so it lasts only while that IMU is heard
        self._imu_warning = refusal if frames.ambiguous else ""
        if refusal in self._messages.refused and refusal not in self._imu_refusals:
            self._imu_refusals.add(refusal)
            self._node.get_logger().warning(refusal)

    def _diagnose(self) -> None:
        self._name_second_imu()
        latency_s = self._node.get_clock().now().nanoseconds * 1e-9 - self._estimator.stamp_s
        self._report()
        self._health.log_status(starting=self._starting and not self._rival_error)
        self._health.repeat_status()
        self._health.publish_diagnostics(
            self._awaited,
            math.nan if self._stale else latency_s,
            lambda: {"tf": self._outputs.describe_tf(), "outside_pose": str(self._outside or "off")},
        )

    def _draw(self, now: float) -> None:
        started, fresh, health = not self._starting, not self._stale, self._health
        base_in_tf = self._outputs.base_in_tf(estimating=started and fresh)
        self._visuals.publish(now, health.status, health.reason, started, fresh, base_in_tf)

    def spin(self, running: Running) -> None:
        self._report()
        self._watch_graph(time.monotonic())
        gc.collect()
        gc.freeze()  # later collections then have next to nothing to walk
        service_due = graph_due = now = time.monotonic()
        diagnostics_due = now + DIAGNOSTICS_PERIOD_S
        while running.yes:
            self._source.pump()
            now = time.monotonic()
            if self._answered:
                self._answered, self._answered_at = False, now
            elif not self._stale and now - self._answered_at > self._config.sensor_timeout * self._pace.slowdown:
                self._stale = True
                self._report()
            if now < service_due:
                continue
            service_due = now + SERVICE_PERIOD_S
            if self._use_sim_time and self._answered_at > -math.inf:
                self._pace.add(self._estimator.stamp_s, self._answered_at)
            if now >= diagnostics_due:
                diagnostics_due = now + DIAGNOSTICS_PERIOD_S
                self._diagnose()
            if self._outside:  # before a set_pose can part /odom from the estimate that was sent
                self._outside.serve()
            if self._requests.urgent or now >= graph_due:  # a look at them all costs half as much as a sample
                self._requests.serve()
            self._outputs.count_subscribers()
            if self._starting:  # so that the first estimate already has the mounting
                self._follow_static_frames()
            if self._visuals.watched:
                self._draw(now)
            if now >= graph_due:
                graph_due = now + GRAPH_PERIOD_S
                self._watch_graph(now)
        self._health.set_status(Status.INVALID, "the estimator has stopped")


def main() -> None:
    run_node(lambda running: EstimatorNode(running).spin(running))


if __name__ == "__main__":
    main()
