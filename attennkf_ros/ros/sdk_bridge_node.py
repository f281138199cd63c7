"""For owners with no driver: polls the high-level port, and publishes Imu, JointState and foot force.

The protocol has no read-only request, so each poll is a command: the idle one, which means "stand".
This module never builds a low-level command, whose neutral form drops the robot.
"""

import ipaddress
import socket
import time
from dataclasses import dataclass
from typing import Any

from rclpy.node import Node
from std_msgs.msg import Float32MultiArray

from attennkf_ros.core import sample
from attennkf_ros.drivers.unitree import state_values
from attennkf_ros.errors import ConfigError
from attennkf_ros.fields import check_fields, setting
from attennkf_ros.ros import parameters
from attennkf_ros.ros.common import OUTPUT_QOS, Running, run_node
from attennkf_ros.ros.driver import Driver

HIGH_LEVEL = 0xEE  # HIGHLEVEL in unitree_legged_sdk
LOW_LEVEL_PORT = 8007  # the Go1's motor controller, in unitree_legged_sdk
POLL_PERIOD_S = 0.002  # as in Unitree's examples
WARNING = (
    "every poll sends the robot the idle command, which means STAND. "
    "This must be the only SDK client: it would fight any other"
)


@dataclass(frozen=True)
class BridgeConfig:
    address: str = setting("", "The robot's high-level IPv4 address. There is no default.")
    port: float = setting(8082.0, "Its high-level UDP port.", 1, 65535)
    local_port: float = setting(8091.0, "This machine's UDP port.", 1, 65535)
    allow_commands: bool = setting(False, f"Must be true to start: {WARNING}.")

    def __post_init__(self) -> None:
        check_fields(self)
        if not (self.address and self.allow_commands):
            raise ConfigError(f"the bridge starts only with an address and allow_commands:=true, because {WARNING}")
        if self.port == LOW_LEVEL_PORT:
            raise ConfigError(f"port {LOW_LEVEL_PORT} is the motor controller's; the bridge is high-level only")
        try:
            ipaddress.IPv4Address(self.address)
        except ValueError:
            raise ConfigError(f"address must be an IPv4 address, not {self.address!r}") from None


def _binding() -> Any:
    try:
        from unitree_legged_sdk import robot_interface
    except ImportError:
        try:
            import robot_interface  # type: ignore[no-redef]  # Unitree's own build
        except ImportError:
            raise ConfigError("the bridge needs the unitree_legged_sdk binding: install the `sdk` extra") from None
    return robot_interface


def _poll(node: Node, config: BridgeConfig, running: Running) -> None:
    sdk = _binding()
    try:  # the binding only prints an error when its port is taken, and sends regardless
        with socket.socket(type=socket.SOCK_DGRAM) as probe:
            probe.bind(("", int(config.local_port)))
    except OSError:
        raise ConfigError(f"local_port {config.local_port:.0f} is in use; is another SDK client running?") from None
    node.get_logger().warning(WARNING)
    link, idle, state = (
        sdk.UDP(HIGH_LEVEL, int(config.local_port), config.address, int(config.port)),
        sdk.HighCmd(),
        sdk.HighState(),
    )
    link.InitCmdData(idle)
    driver, force_publisher = Driver(node), node.create_publisher(Float32MultiArray, "foot_force", OUTPUT_QOS)
    row, last, heard_at = sample.empty_rows(1)[0], None, time.monotonic()
    while running.yes:
        link.SetSend(idle)
        link.Send()
        time.sleep(POLL_PERIOD_S)
        if link.Recv() == 0:
            link.GetRecv(state)
            values = state_values(state)[1]
            if values != last:  # the robot answers faster than it measures
                row[sample.GYRO : sample.CONTACT] = last = values
                heard_at = time.monotonic()
                force_publisher.publish(Float32MultiArray(data=row[sample.SLICES["force"]].tolist()))
                driver.publish(row, time.time())
        if time.monotonic() - heard_at > 2:
            heard_at = time.monotonic()
            node.get_logger().error(f"no new state from {config.address}:{config.port:.0f}")


def _run(running: Running) -> None:
    node, given = parameters.open_node("sdk_bridge", BridgeConfig, start_parameter_services=False)
    given.pop("use_sim_time")
    _poll(node, BridgeConfig(**given), running)


def main() -> None:
    run_node(_run)


if __name__ == "__main__":
    main()
