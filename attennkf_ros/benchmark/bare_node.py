"""The benchmark's floor: a loop that only takes the estimator's inputs and publishes its three outputs, as bytes."""

import time

from nav_msgs.msg import Odometry
from rclpy.node import Node
from sensor_msgs.msg import Imu, JointState
from tf2_msgs.msg import TFMessage

from attennkf_ros.core import output
from attennkf_ros.drivers import wire
from attennkf_ros.drivers.unitree import state_type
from attennkf_ros.live.link import WAIT_NS
from attennkf_ros.ros.common import OUTPUT_QOS, Running, run_node
from attennkf_ros.ros.sources import message_class, subscribe
from attennkf_ros.ros.waitset import Waiter, sender, taker


def _run(running: Running) -> None:
    node = Node("bare")
    source = node.declare_parameter("source", "topics").value
    kinds = (
        {"imu": Imu, "joint_states": JointState}
        if source == "topics"
        else {source: message_class(state_type(source, "go1"))}
    )
    first, *others = (subscribe(node, kind, topic) for topic, kind in kinds.items())
    wait, take, take_others = Waiter(node, [first]).wait, taker(first), [taker(other) for other in others]
    outputs = (Odometry, "odom"), (Odometry, "odom_raw"), (TFMessage, "/tf")
    send_odom, send_raw, send_tf = (sender(node.create_publisher(kind, topic, OUTPUT_QOS)) for kind, topic in outputs)
    writer, stamp = wire.OdometryWriter("odom", "base_link"), wire.stamp_bytes(time.time())
    odometry = writer.odometry(stamp, memoryview(bytes(8 * output.VELOCITY_WORLD)))
    transform = writer.transform(stamp, memoryview(bytes(8 * output.POSE_COVARIANCE)))
    while running.yes:
        wait(WAIT_NS)
        if take():
            for take_other in take_others:
                take_other()
            send_odom(odometry)
            send_raw(odometry)
            send_tf(transform)


if __name__ == "__main__":
    run_node(_run)
