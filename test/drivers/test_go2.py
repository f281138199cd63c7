"""unitree_go/LowState: as bytes, in bags and as SDK objects."""

import sqlite3
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import cli, real_error, run
from hypothesis import given
from hypothesis import strategies as st
from rosbags import rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from attennkf_ros import Estimator
from attennkf_ros.config import InputConfig
from attennkf_ros.core import sample
from attennkf_ros.drivers import state_wire, unitree
from attennkf_ros.drivers.messages import MessageInput
from attennkf_ros.errors import ConfigError, LogError
from attennkf_ros.offline.logs.log import Log
from attennkf_ros.sdk import SdkAdapter

ROOT = Path(__file__).parents[2]
VALUES = slice(sample.GYRO, sample.CONTACT)


def store_of(package="unitree_go", extra_field=""):
    store = get_typestore(Stores.ROS2_HUMBLE)
    for path in (ROOT / "dev/interfaces/unitree_go/msg").iterdir():
        text = extra_field * (path.stem == "LowState") + path.read_text()
        store.register(get_types_from_msg(text, f"{package}/msg/{path.stem}"))
    return store


def blank(store, name):
    def value(kind, detail):
        if kind.name == "NAME":
            return blank(store, detail)
        if kind.name == "BASE":
            return "" if detail[0] == "string" else 0
        (kind, inner), size = detail
        return [blank(store, inner) for _ in range(size)] if kind.name == "NAME" else np.zeros(size, inner[0])

    return store.types[name](**{field: value(*form) for field, form in store.fielddefs[name][1]})


STORE = store_of()


def states(rows, wheel_rad_s=0.0, store=STORE, kind=unitree.GO2_STATE):
    """One object, filled again for each row, with the fields of unitree_sdk2py's LowState_."""
    state = blank(store, kind)
    for row in np.nan_to_num(rows):
        state.imu_state.gyroscope[:], state.imu_state.accelerometer[:] = row[sample.GYRO : sample.Q].reshape(2, 3)
        state.foot_force[:], state.tick = row[sample.SLICES["force"]], round(1000 * row[sample.T]) + 1
        joints = row[sample.Q : sample.FORCE].reshape(3, 12).T.tolist() + [[0.0, wheel_rad_s, 0.0]] * 4
        for motor, values in zip(state.motor_state, joints, strict=False):
            motor.q, motor.dq, motor.tau_est = values
        yield state


def write(path, rows, storage="MCAP", topics=("/lowstate",), store=STORE, kind=unitree.GO2_STATE, **options):
    with rosbag2.Writer(path, version=8, storage_plugin=rosbag2.StoragePlugin[storage]) as writer:
        connections = [writer.add_connection(topic, kind, typestore=store) for topic in topics]
        for k, state in enumerate(states(rows, store=store, kind=kind, **options)):
            for connection in connections:
                if "/lf/" not in connection.topic or k % 25 == 0:
                    writer.write(connection, round(1e9 * rows[k, sample.T]), store.serialize_cdr(state, kind))
    return path


def assert_read(log, rows):
    np.testing.assert_allclose(log.load(), rows, rtol=1e-6, atol=2e-4)
    assert log.settings["robot"] == "go2"


@pytest.mark.ros
@given(st.integers(0, 2**32 - 1))
def test_the_parser_agrees_with_rclpy_whatever_the_other_fields_hold(tick):
    from rclpy.serialization import serialize_message
    from unitree_go.msg import LowState

    rng, state = np.random.default_rng(tick), LowState()
    for part in (state, state.imu_state, state.bms_state, *state.motor_state):
        for name in part.get_fields_and_field_types():
            old = getattr(part, name)
            if isinstance(old, np.ndarray):
                old[:] = rng.uniform(-1000 * (old.dtype.kind != "u" and old.itemsize > 1), 127, len(old))
            elif isinstance(old, int | float):
                setattr(part, name, type(old)(np.float32(rng.uniform(1, 127))))
    state.tick = tick
    read = state_wire.read_go2_state(serialize_message(state))
    assert read == (*unitree.state_values(state), tuple(unitree.wheel_speeds(state)))


@given(st.integers(0, 1180), st.binary(max_size=16), st.integers(0, 1179))
def test_damaged_messages_are_read_or_counted(walk, at, junk, length):
    data, emitted = bytes(STORE.serialize_cdr(next(states(walk[0][:1])), unitree.GO2_STATE)), []
    messages = MessageInput(InputConfig(source="low_state"), sample.empty_rows(1)[0], emitted.append, "b2")
    for message in (data[:length], data + bytes(8), b"\0\0" + data[2:]):
        messages.on_state(message, 1.0)
    assert not emitted and all("unitree_go/LowState" in cause for cause in messages.refused)
    messages.on_state(data[:at] + junk + data[at + len(junk) :], 1.0)
    assert len(emitted) + messages.refused.total() == 4


@pytest.mark.parametrize("storage", ["MCAP", "SQLITE3"])
def test_a_bag_needs_no_settings_and_its_slow_copy_is_passed_over(rows, tmp_path, caplog, storage):
    assert_read(Log(write(tmp_path / "bag", rows[:60], storage, ["/lf/lowstate", "/lowstate"])), rows[:60])
    assert caplog.text.count("the go2 profile is used") == 1
    assert len(Log(tmp_path / "bag", {"state_topic": "/lf/lowstate"}).load()) == 3


def test_a_bag_needs_no_stored_definition(rows, tmp_path):
    (database,) = write(tmp_path / "bag", rows[:60], "SQLITE3").glob("*.db3")
    with closing(sqlite3.connect(database)) as connection, connection:
        connection.execute("DELETE FROM message_definitions")
    assert_read(Log(database), rows[:60])
    (file,) = write(tmp_path / "cut", rows[:1500]).glob("*.mcap")  # a crash's bag, whose schema says nothing
    file.write_bytes(file.read_bytes().replace(b"ros2msg", b"ros2idl")[:-2000])
    assert Log(file).settings == {"robot": "go2"} and len(Log(file).load()) > 500


@pytest.mark.parametrize(("package", "field"), [("go2_interfaces", ""), ("unitree_go", "std_msgs/Header header\n")])
def test_a_drivers_own_copy_of_the_message_is_a_go2s_too(rows, tmp_path, package, field):
    options = {"store": store_of(package, field), "kind": f"{package}/msg/LowState"}
    assert_read(Log(write(tmp_path / "bag", rows[:60], **options)), rows[:60])


def test_low_state_outranks_an_imu_topic_which_may_be_the_lidars(rows, tmp_path):
    from attennkf_ros.offline.logs.bag_writer import write_bag

    write_bag(tmp_path / "pair", rows[:30])
    with rosbag2.Writer(tmp_path / "all", version=8) as writer:
        for path in (tmp_path / "pair", write(tmp_path / "low", rows[:60])):
            with rosbag2.Reader(path) as reader:
                copies = {
                    c.topic: writer.add_connection(c.topic, c.msgtype, typestore=STORE) for c in reader.connections
                }
                for connection, time_ns, data in reader.messages():
                    writer.write(copies[connection.topic], time_ns, data)
    assert_read(Log(tmp_path / "all"), rows[:60])
    chosen = Log(tmp_path / "all", {"source": "topics"})
    assert len(chosen.load()) == 30 and chosen.settings["robot"] == "go2"


def test_replay_uses_the_go2s_geometry_and_never_the_go1s(rows, tmp_path):
    bag = write(tmp_path / "bag", rows[:1200])
    assert cli("replay", bag, "--out", tmp_path / "out") is None
    last = np.loadtxt(tmp_path / "out/odom_raw.tum")[-1, 1:4]
    np.testing.assert_allclose(last, run(rows[:1200], robot="go2")[1].position[-1], atol=1e-3)
    error = cli("replay", bag, "--out", tmp_path / "no", "--config", ROOT / "config/go1.yaml")
    assert "but robot is go1; set robot to go2 or b2" in error
    assert Log(bag, {"robot": "aliengo"}).settings == {"robot": "aliengo"}


def test_a_bag_of_a_go2w_is_refused_by_name(rows, tmp_path):
    with pytest.raises(LogError, match="Go2W"):
        Log(write(tmp_path / "bag", rows[:60], wheel_rad_s=-3.0)).load()


def test_a_glitch_or_one_extra_motor_is_not_wheels():
    watch = unitree.WheelWatch()
    assert not any(watch.refuses(speeds) for speeds in [(9, 9, 9, 9), (0, 0, 0, 0), *[(9, 0.1, 0, np.nan)] * 30] * 30)


def test_the_adapter_takes_sdk2_objects_with_the_go2s_geometry(rows, caplog):
    adapter, rows = SdkAdapter(), rows[:1200]
    last = [adapter.step(state, t) for state, t in zip(states(rows), rows[:, sample.T], strict=True)][-1]
    np.testing.assert_allclose(last.raw.position, run(rows, robot="go2")[1].position[-1], atol=1e-3)
    assert "the go2 profile is used" in caplog.text and adapter.clock == "the robot's tick"

    for state in states(rows[:30], wheel_rad_s=3.0):
        adapter.step(state)
    assert adapter.step(next(states(rows))) is None and "Go2W" in adapter.problem and caplog.text.count("Go2W") == 1
    adapter.reset()
    assert "Go2W" not in adapter.problem

    with pytest.raises(ConfigError, match="but robot is go1"):
        SdkAdapter(Estimator()).step(next(states(rows)))
    with pytest.raises(LogError, match="quadruped's LowState"):  # a humanoid's has no foot force
        adapter.step(SimpleNamespace(imu_state=state.imu_state, motor_state=state.motor_state))


@pytest.mark.parametrize("name", ["go2_trot_a", "go2_trot_b"])
def test_a_real_go2_scores_the_same_from_a_bag_of_low_state(recorded, tmp_path, name):
    rows, reference = recorded(name)
    log = Log(write(tmp_path / "bag", rows))
    from_bag, from_csv = run(log.load(), **log.settings)[0], run(rows, robot="go2")[0]
    assert real_error(reference, from_bag) == pytest.approx(real_error(reference, from_csv), abs=0.005)


def test_fine_tuning_does_not_give_a_go2s_bag_the_geometry_of_the_log_before_it(rows, tmp_path):
    logs = tmp_path / "go1.csv", write(tmp_path / "bag", rows[:10])
    assert "not all of one robot" in cli("train", "--fine-tune", *logs, "--reference", "a", "b", "--out", tmp_path)


def test_the_adapter_passes_on_a_controllers_contact_flags(rows):
    adapter = SdkAdapter(Estimator(robot="go2"))
    for state, row in zip(states(rows[:1500]), rows[:1500], strict=True):
        estimate = adapter.step(state, row[0], contact=row[sample.SLICES["force"]] > 200)
    assert "flags" in adapter.estimator.contact_source
    assert ((estimate.contact_probability > adapter.estimator.config.contact_threshold) == estimate.contact).all()
