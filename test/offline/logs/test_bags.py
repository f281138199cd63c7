import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest
import zstandard
from helpers import cli
from hypothesis import given, settings
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from test_text_files import edits, mutated

from attennkf_ros.core import sample
from attennkf_ros.drivers.wire import split_stamp
from attennkf_ros.errors import LogError
from attennkf_ros.offline.logs.bag_files import Bag
from attennkf_ros.offline.logs.bag_writer import STORAGES, write_bag
from attennkf_ros.offline.logs.csv_log import write_csv
from attennkf_ros.offline.logs.log import Log
from attennkf_ros.offline.reference.loading import load_reference

UP_TO_FORCE = slice(0, sample.FORCE)


@pytest.fixture(scope="module")
def bags(walk, tmp_path_factory):
    folder = tmp_path_factory.mktemp("bags")
    paths = {storage: folder / ("walk.bag" if storage == "ros1" else storage) for storage in STORAGES}
    for storage, path in paths.items():
        write_bag(path, walk[0][:3000], storage)
    return paths


def data_file(bag):
    return next(path for path in bag.iterdir() if path.suffix != ".yaml") if bag.is_dir() else bag


@pytest.mark.parametrize("storage", STORAGES)
def test_a_log_gives_the_same_trajectory_from_each_bag_format(square, tmp_path, storage):
    write_csv(tmp_path / "log.csv", square[0])
    bag = tmp_path / ("log.bag" if storage == "ros1" else "log")
    write_bag(bag, square[0], storage)
    assert cli("replay", bag, "--out", tmp_path / "bag", "--set", "force_topic=/foot_force") is None
    assert cli("replay", tmp_path / "log.csv", "--out", tmp_path / "csv") is None
    np.testing.assert_allclose(*(np.loadtxt(tmp_path / name / "odom.tum") for name in ("bag", "csv")), atol=1e-4)


@pytest.mark.parametrize("storage", STORAGES)
def test_a_recording_cut_short_gives_what_it_holds(walk, bags, tmp_path, storage):
    source = data_file(bags[storage])
    (tmp_path / source.name).write_bytes(source.read_bytes()[: int(0.8 * source.stat().st_size)])
    rows = Log(tmp_path / source.name if storage == "ros1" else tmp_path).load()
    assert 1500 < len(rows) < 3000
    np.testing.assert_allclose(rows[:, UP_TO_FORCE], walk[0][: len(rows), UP_TO_FORCE], atol=1e-9)


@pytest.mark.parametrize("compression", ["BZ2", "LZ4"])
def test_a_compressed_ros1_bag_cut_short_gives_its_whole_chunks(tmp_path, compression):
    path, payloads = tmp_path / "cut.bag", np.random.default_rng(0).integers(0, 256, (30, 100_000), "u1")
    written = [(10**9 + 7 * k, payload.tobytes()) for k, payload in enumerate(payloads)]
    writer = rosbag1.Writer(path)
    writer.set_compression(rosbag1.Writer.CompressionFormat[compression])
    with writer:
        connection = writer.add_connection("/x", "std_msgs/msg/String", typestore=get_typestore(Stores.ROS1_NOETIC))
        for message in written:
            writer.write(connection, *message)
    path.write_bytes(path.read_bytes()[:-500_000])
    found = list(Bag(path).messages(["/x"]))
    assert 10 < len(found) < 30 and [message[1:] for message in found] == written[: len(found)]
    assert (found[0][0].type, found[0][0].definition.strip()) == ("std_msgs/msg/String", "string data")


def test_topics_in_doubt_are_listed(bags, tmp_path):
    database = shutil.copy(data_file(bags["sqlite3"]), tmp_path / "two.db3")
    with closing(sqlite3.connect(database)) as connection, connection:
        connection.execute(
            "UPDATE topics SET name = '/camera/imu', type = 'sensor_msgs/msg/Imu' WHERE name = '/foot_force'"
        )
    with pytest.raises(LogError, match="several Imu topics: /camera/imu .*/imu .*imu_topic"):
        Log(database).load()
    assert len(Log(database, {"imu_topic": "/imu"}).load()) == 3000
    with pytest.raises(LogError, match="no Imu topic named /imu0; it has .*/joint_states"):
        Log(database, {"imu_topic": "/imu0"}).load()


def test_unknown_joint_names_are_named(bags, tmp_path):
    source = data_file(bags["ros1"])
    (tmp_path / "other.bag").write_bytes(source.read_bytes().replace(b"RL_calf_joint", b"RL_knee_joint"))
    with pytest.raises(LogError, match="lacks RL_calf_joint"):
        Log(tmp_path / "other.bag").load()


@pytest.mark.parametrize(
    ("topic", "recorded"),
    [
        ("/joint_states", lambda t: t + 0.08),
        ("/joint_states", lambda t: np.ceil(t / 0.2) * 0.2),
        ("/imu", lambda t: np.ceil(t / 1.0) * 1.0),
    ],
    ids=["late joints", "batched joints", "batched IMU"],
)
def test_topics_are_paired_by_stamp_however_they_were_recorded(bags, tmp_path, topic, recorded):
    with rosbag2.Reader(bags["mcap"]) as reader, rosbag2.Writer(tmp_path / "late", version=8) as writer:
        store = get_typestore(Stores.ROS2_HUMBLE)
        copies = {c.topic: writer.add_connection(c.topic, c.msgtype, typestore=store) for c in reader.connections}
        messages = [
            (round(1e9 * recorded(t / 1e9)) if c.topic == topic else t, t, c, d) for c, t, d in reader.messages()
        ]
        for time_ns, stamp_ns, connection, data in sorted(messages, key=lambda message: message[:2]):
            writer.write(copies[connection.topic], time_ns + stamp_ns // 10**6, data)
    np.testing.assert_array_equal(Log(tmp_path / "late").load(), Log(bags["mcap"]).load())


@pytest.mark.parametrize("stamped", [False, True])
def test_a_ros1_high_state_in_camel_case(walk, tmp_path, stamped):
    store, rows = get_typestore(Stores.ROS1_NOETIC), walk[0][:50]
    definitions = {
        "IMU": "float32[3] gyroscope\nfloat32[3] accelerometer",
        "MotorState": "float32 q\nfloat32 dq\nfloat32 tauEst",
        "HighState": "IMU imu\nMotorState[12] motorState\nint16[4] footForce" + "\ntime stamp" * stamped,
    }
    for name, text in definitions.items():
        store.register(get_types_from_msg(text, f"unitree_legged_msgs/msg/{name}"))
    imu, motor, state = (store.types[f"unitree_legged_msgs/msg/{name}"] for name in definitions)
    with rosbag1.Writer(tmp_path / "high.bag") as writer:
        connection = writer.add_connection("/high_state", state.__msgtype__, typestore=store)
        for row in rows:
            motors = [motor(*values) for values in row[sample.Q : sample.FORCE].reshape(3, 12).T]
            stamp = [store.types["builtin_interfaces/msg/Time"](*split_stamp(row[0]))] * stamped
            force = row[sample.SLICES["force"]].astype("i2")
            message = state(imu(*row[1:7].astype("f4").reshape(2, 3)), motors, force, *stamp)
            recorded_s = np.ceil(row[0] / 0.05) * 0.05 + row[0] / 1000 if stamped else row[0]
            writer.write(connection, round(recorded_s * 1e9), store.serialize_ros1(message, state.__msgtype__))
    np.testing.assert_allclose(Log(tmp_path / "high.bag").load(), rows, rtol=1e-6)


@pytest.mark.ros
def test_low_state_and_a_reference_topic_in_a_ros2_bag(walk, tmp_path):
    from geometry_msgs.msg import PoseStamped
    from rclpy.serialization import serialize_message

    from attennkf_ros.demo.harness import serialise
    from attennkf_ros.ros.common import set_stamp, set_xyz

    rows, truth, pose = walk[0][:200], walk[1].at(walk[0][:200, 0]), PoseStamped()
    with rosbag2.Writer(tmp_path / "low", version=8) as writer:
        kind = "ros2_unitree_legged_msgs/msg/LowState"
        low = writer.add_connection("/low_state", kind, msgdef="uint32 tick", rihs01="RIHS01_" + "0" * 64)
        mocap = writer.add_connection(
            "/mocap", "geometry_msgs/msg/PoseStamped", typestore=get_typestore(Stores.ROS2_HUMBLE)
        )
        for t, (data,), position in zip(truth.t, serialise(rows, "low_state"), truth.position, strict=True):
            set_stamp(pose.header, t)
            set_xyz(pose.pose.position, position)
            writer.write(low, round(t * 1e9), data)
            writer.write(mocap, round(t * 1e9), serialize_message(pose))
    log = Log(tmp_path / "low")
    np.testing.assert_allclose(log.load(), rows, rtol=1e-6, atol=2e-4)
    np.testing.assert_array_equal(load_reference("/mocap", log).position, truth.position)


@pytest.mark.parametrize("storage", STORAGES)
def test_fuzzed_bags_are_read_or_refused(walk, tmp_path, storage):
    bag = tmp_path / ("small.bag" if storage == "ros1" else "small")
    write_bag(bag, walk[0][:20], storage)
    path, original = data_file(bag), data_file(bag).read_bytes()

    @settings(max_examples=25)
    @given(edits)
    def check(edits):
        path.write_bytes(mutated(original, edits))
        try:
            assert len(Log(bag).load()) <= 20
        except LogError as error:
            assert str(bag) in str(error)

    check()


@pytest.mark.parametrize("storage", ["mcap", "sqlite3"])
@pytest.mark.parametrize("stale_metadata", [False, True])
def test_a_crashed_split_compressed_bag_gives_all_that_it_holds(walk, tmp_path, storage, stale_metadata):
    crashed = tmp_path / "crashed"
    crashed.mkdir()
    for k in range(3):
        write_bag(tmp_path / f"walk_{k}", walk[0][100 * k : 100 * k + 100], storage)
        source = data_file(tmp_path / f"walk_{k}")
        packed = zstandard.compress(source.read_bytes())
        (crashed / f"{source.name}.zstd").write_bytes(packed if k < 2 else packed[:99])
        if k == 2 or (k == 0 and stale_metadata):
            shutil.copy(source, crashed)
    if stale_metadata:
        shutil.copy(tmp_path / "walk_0" / "metadata.yaml", crashed)
    np.testing.assert_allclose(Log(crashed).load()[:, UP_TO_FORCE], walk[0][:300, UP_TO_FORCE], atol=1e-9)
    assert len(Log(next(crashed.glob("walk_1.*"))).load()) == 100


@pytest.mark.parametrize("storage", ["mcap", "sqlite3"])
def test_a_lone_compressed_file_cut_short_gives_what_it_holds(walk, bags, tmp_path, storage, caplog):
    source = data_file(bags[storage])
    packed, path = zstandard.compress(source.read_bytes()), tmp_path / f"{source.name}.zstd"
    path.write_bytes(packed[: int(0.8 * len(packed))])
    rows = Log(path).load()
    assert 1500 < len(rows) < 3000 and "not closed properly" in caplog.text
    np.testing.assert_allclose(rows[:, UP_TO_FORCE], walk[0][: len(rows), UP_TO_FORCE], atol=1e-9)
