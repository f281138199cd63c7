"""The estimator node: the live estimator, with TF, parameters, services, diagnostics and markers."""

import math
from dataclasses import replace
from typing import Any

from rcl_interfaces.msg import SetParametersResult

from attennkf_ros.config import GROUPS, Config, NodeConfig, make_configs
from attennkf_ros.core.maths.rotations import matrix_from_rpy, yaw_of
from attennkf_ros.errors import ConfigError
from attennkf_ros.live.link import SPORT_STATE, Source
from attennkf_ros.live.loop import GRAPH_PERIOD_S, LiveEstimator
from attennkf_ros.live.start import start_estimator
from attennkf_ros.ros import parameters
from attennkf_ros.ros.common import Running, run_node
from attennkf_ros.ros.controller_state import ControllerState
from attennkf_ros.ros.description import with_description
from attennkf_ros.ros.diagnostics import Diagnostics
from attennkf_ros.ros.link import RosLink
from attennkf_ros.ros.outputs import OutputsWithTf
from attennkf_ros.ros.outside_pose import OutsidePose
from attennkf_ros.ros.requests import Requests
from attennkf_ros.ros.save_learned import offer_saving
from attennkf_ros.ros.sources import StateSource, TopicSource, in_namespace, message_class
from attennkf_ros.ros.state_sensors import StateSensors
from attennkf_ros.ros.static_frames import StaticFrames
from attennkf_ros.ros.view.visuals import RobotTopic, Visuals

UNMOVED = 0.05  # m or rad from the start
SLIGHT_TURN_RAD = 0.1  # of the IMU's mounting, which the running filter absorbs
SKEWED = "timing: JointState and Imu stamps are over 50 ms apart"


def _as_installed(config: NodeConfig) -> NodeConfig:
    """SportModeState needs Unitree's message package, which only some workspaces have."""
    try:
        message_class(SPORT_STATE)
    except (AttributeError, ImportError):
        if config.sport_state_topic not in ("", NodeConfig.sport_state_topic):
            raise ConfigError("sport_state_topic needs unitree_go; build unitreerobotics/unitree_ros2") from None
        return replace(config, sport_state_topic="")
    return config


class EstimatorNode(LiveEstimator):
    outputs: OutputsWithTf

    def __init__(self, running: Running) -> None:
        self._node, given = parameters.open_node("attennkf", *GROUPS)
        node = self._node
        config, inputs, ours = make_configs(settings := with_description(node, given, running))
        self._inputs, ours = in_namespace(inputs, given), _as_installed(ours)
        parameters.declare(node, config, self._inputs, ours)
        markers = RobotTopic(node, ours.odom_frame)
        estimator = start_estimator(config, ours, node.get_logger(), running, markers.say_compiling)
        outputs, name = OutputsWithTf(node, ours, estimator), node.get_fully_qualified_name().lstrip("/")
        super().__init__(
            estimator, self._inputs, ours, RosLink(node), node.get_logger(), outputs, name, given["use_sim_time"]
        )
        if self.use_sim_time and config.simulated.foot_radius != config.foot_radius:
            self.log.info(f"in Gazebo or Isaac, set foot_radius to {config.ball_radius:g}, or distances read 6 % long")

        self._diagnostics = Diagnostics(node, estimator, self.messages, self.status)
        self._visuals = Visuals(node, estimator, ours, markers)
        self._controller_state = ControllerState(node, ours, estimator.out)
        self._sensors = StateSensors(node, self._inputs, config.robot, ours.base_link_frame, estimator.row)
        if ours.pose_topic:
            offer_saving(node, estimator, settings)
        node.add_on_set_parameters_callback(self._on_parameters)
        self._requests = Requests(node, estimator, ours.odom_frame, self._reset, self._visuals.clear)
        self._static = StaticFrames(node, config, ours.base_link_frame, given)
        self._outside: OutsidePose | None = None
        if ours.pose_topic:
            self._outside = OutsidePose(node, ours, estimator, self._static.tree, outputs.tf_topic.publisher)
        self._skewed_s, self._imu_warning, self._imu_refusals = 0.0, "", set[str]()
        self._resume_at: tuple[Any, float, float, float] | None = None

    def subscribe(self) -> Source:
        return (TopicSource if self._inputs.source == "topics" else StateSource)(
            self._node, self._inputs, self.messages
        )

    def publish(self, stamp: bytes, ready: bool) -> None:
        if ready and self._resume_at:
            self.estimator.set_pose(*self._resume_at[:2])
            self.estimator.widen(*self._resume_at[2:])
            self._resume_at = None
        elif ready:
            self.outputs.publish(stamp, self.status.status)
            for topic in self._controller_state.watched:
                topic.publish(stamp)
            if self._outside:
                self._outside.publish(stamp)
        if self._sensors.watched:
            self._sensors.publish(stamp)

    def restart(self) -> None:
        self._visuals.clear()
        self._resume_at = None
        super().restart()

    def _follow_static_frames(self) -> None:
        if self._static.poll():
            self.outputs.fit_into(self._static.tree)
        if self.outputs.publish_tf:
            self._static.warn_once(self.outputs.layout.note)
        if config := self._static.remounted(self.messages.imu_frames.name, self.estimator.config):
            self._remount(config)

    def _remount(self, config: Config) -> None:
        """A slight change is applied as the filter runs. After a larger one it restarts from the same pose."""
        latest = self.estimator.estimate
        turn = matrix_from_rpy(*config.imu_rpy) - matrix_from_rpy(*self.estimator.config.imu_rpy)
        yaw, resume_at = yaw_of(*latest.orientation), self._resume_at
        has_moved = max(*abs(latest.position[:2]), abs(yaw)) > UNMOVED  # otherwise a fresh start has the truer height
        self.estimator.remount(config)
        if has_moved and abs(turn).max() < SLIGHT_TURN_RAD:
            return
        if has_moved:
            sigmas = latest.pose_covariance.diagonal() ** 0.5
            resume_at = latest.position, yaw, float(sigmas[:3].max()), float(sigmas[5])
        self.restart()
        self._resume_at = resume_at

    def _reset(self) -> None:
        self.messages.reset()
        self.restart()

    def _on_parameters(self, changes: list[Any]) -> Any:
        if any(change.name == "use_sim_time" and change.value != self.use_sim_time for change in changes):
            return SetParametersResult(successful=False, reason="use_sim_time is read only at start-up")
        for change in changes:
            if change.name == "publish_tf":
                self.outputs.publish_tf = change.value
        return SetParametersResult(successful=True)

    def warnings(self) -> list[str]:
        return [*super().warnings(), SKEWED if self._skewed_s > 2 * GRAPH_PERIOD_S else "", self._imu_warning]

    def serve(self, now: float, graph_due: bool) -> None:
        if self._outside:  # before a set_pose can part /odom from the estimate that was sent
            self._outside.serve(self.messages.offset_s)
        if self._requests.urgent or graph_due:  # a look at them all costs half as much as a sample
            self._requests.serve()
        super().serve(now, graph_due)
        if self.starting:  # so that the first estimate already has the mounting
            self._follow_static_frames()
        if self._visuals.watched:
            started, fresh = not self.starting, not self.stale
            base_in_tf = self.outputs.base_in_tf(estimating=started and fresh)
            self._visuals.publish(now, self.status.status, self.status.reason, started, fresh, base_in_tf)

    def watch_graph(self, now: float) -> None:
        self._follow_static_frames()
        super().watch_graph(now)
        self._skewed_s = self._skewed_s + GRAPH_PERIOD_S if self.messages.pairer.problem else 0.0
        self._requests.count_publishers()
        self._visuals.count_subscribers()
        self._controller_state.count_subscribers()
        self._sensors.count_subscribers()
        if self._outside:
            self._outside.watch_graph(now)

    def _name_second_imu(self) -> None:
        frames = self.messages.imu_frames
        refusal, frames.refusal = frames.refusal, ""  # so it lasts only while that IMU is heard
        self._imu_warning = refusal if frames.ambiguous else ""
        if refusal in self.messages.refused and refusal not in self._imu_refusals:
            self._imu_refusals.add(refusal)
            self.log.warning(refusal)

    def diagnose(self) -> None:
        self._name_second_imu()
        stamp_s = self.estimator.stamp_s - self.messages.offset_s
        latency_s = self._node.get_clock().now().nanoseconds * 1e-9 - stamp_s
        super().diagnose()
        self._diagnostics.publish(
            self.awaited,
            math.nan if self.stale else latency_s,
            lambda: {"tf": self.outputs.describe_tf(), "outside_pose": str(self._outside or "off")},
        )


def _run(running: Running) -> None:
    node = EstimatorNode(running)
    node.listen_first()
    node.spin(node.subscribe(), running)


def main() -> None:
    run_node(_run)


if __name__ == "__main__":
    main()
