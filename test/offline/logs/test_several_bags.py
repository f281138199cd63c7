"""Bags that are read together, the robot's own odometry in one, and MCAP files that are no bags."""

import csv
import struct
from pathlib import Path

import numpy as np
import pytest
from helpers import cli
from mcap.writer import Writer
from rosbags import rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from attennkf_ros.offline.logs.bag_files import Bag, Topic
from attennkf_ros.offline.logs.bag_writer import write_bag
from attennkf_ros.offline.logs.log import Log
from attennkf_ros.offline.logs.own_odometry import read_own_odometry
from attennkf_ros.offline.logs.tum import tum_text
from attennkf_ros.offline.reference.loading import load_reference

INTERFACES = Path(__file__).parents[3] / "dev/interfaces"
SPORT, HIGH = "unitree_go/msg/SportModeState", "ros2_unitree_legged_msgs/msg/HighState"
SPORT_FIELDS = """int32 sec,uint32 nanosec,uint32 error_code,IMUState imu_state,uint8 mode,float32 progress,\
uint8 gait_type,float32 foot_raise_height,float32[3] position,float32 body_height"""


@pytest.fixture(scope="module")
def apart(walk, tmp_path_factory):
    """The whole bag, and its IMU and its joints in one each."""
    folder, store = tmp_path_factory.mktemp("apart"), get_typestore(Stores.ROS2_HUMBLE)
    write_bag(folder / "whole", walk[0][:7000:4])
    for name in ("imu", "joint_states"):
        with rosbag2.Writer(folder / name, version=8) as writer:
            messages = list(Bag(folder / "whole").messages([f"/{name}"]))
            connection = writer.add_connection(f"/{name}", messages[0][0].type, typestore=store)
            for _, time_ns, data in messages:
                writer.write(connection, time_ns, data)
    return [folder / name for name in ("whole", "imu", "joint_states")]


def write_own_odometry(path, kind, poses):
    store = get_typestore(Stores.EMPTY)
    for file in INTERFACES.glob("*/msg/*.msg"):
        if file.stem != "SportModeState" and file.parts[-3] == kind.partition("/")[0]:
            store.register(get_types_from_msg(file.read_text(), "/".join([*file.parts[-3:-1], file.stem])))
    store.register(get_types_from_msg(SPORT_FIELDS.replace(",", "\n"), SPORT) if kind == SPORT else {})
    state = store.deserialize_cdr(struct.pack(f"<xBxx{96 if kind == SPORT else 1212}x", 1), kind)
    imu = state.imu_state if kind == SPORT else state.imu
    with rosbag2.Writer(path, version=8) as writer:
        connection = writer.add_connection("/own", kind, typestore=store)
        for t, position, xyzw in zip(poses.t, poses.position.astype("f4"), poses.xyzw.astype("f4"), strict=True):
            state.position, imu.quaternion = position, np.roll(xyzw, 1)
            writer.write(connection, round(1e9 * t), store.serialize_cdr(state, kind))


def test_the_imu_and_the_joints_may_be_in_two_bags(apart, tmp_path):
    whole, *parts = apart
    assert cli("replay", whole, "--out", tmp_path / "one") is cli("replay", *parts, "--out", tmp_path / "two") is None
    assert (tmp_path / "one/odom.tum").read_text() == (tmp_path / "two/odom.tum").read_text()
    assert "only bags" in cli("replay", whole, tmp_path / "one/odom.tum", "--out", tmp_path)


@pytest.mark.parametrize("kind", [SPORT, HIGH])
def test_the_robots_own_odometry_is_scored_beside_ours(walk, apart, tmp_path, kind):
    poses = walk[1].at(np.arange(0.1, 14, 0.02))
    (tmp_path / "truth.tum").write_text(tum_text(np.c_[poses.t, poses.position, poses.xyzw]))
    poses.position[:] *= 0.9
    write_own_odometry(own := tmp_path / "own", kind, poses)
    expected = np.c_[poses.t, poses.position, poses.xyzw]
    np.testing.assert_allclose(read_own_odometry(Bag(own), Topic("/own", kind, "")), expected, atol=1e-5)
    np.testing.assert_allclose(load_reference("/own", Log(own, {"robot": "go1"})).position, poses.position, atol=1e-5)
    if kind == SPORT:
        options = "--reference", tmp_path / "truth.tum", "--trajectory", "built-in", "/own", "--out", tmp_path
        assert cli("score", apart[1], own, apart[2], *options) is None
        theirs = list(csv.DictReader((tmp_path / "scores.csv").read_text().splitlines()))[-1]
        assert theirs["estimator"] == "built-in" and 6 < float(theirs["drift_mean_percent"]) < 10.5


def test_an_mcap_file_of_json_is_named(tmp_path, caplog):
    with (tmp_path / "log.mcap").open("wb") as file:
        (writer := Writer(file)).start()
        channel = writer.register_channel("/imu", "json", writer.register_schema("imu", "jsonschema", b"{}"))
        writer.add_message(channel, 1, b"{}", 1)
        writer.finish()
    assert "'json' messages" in cli("replay", tmp_path / "log.mcap", "--out", tmp_path) and not caplog.text
