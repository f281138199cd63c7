import re

import numpy as np
import pytest
from conftest import shared_file
from hypothesis import given
from hypothesis import strategies as st

from attennkf_ros.core import sample
from attennkf_ros.errors import LogError
from attennkf_ros.networks.runtime import shipped
from attennkf_ros.offline.logs.csv_log import write_csv
from attennkf_ros.offline.logs.log import Log
from attennkf_ros.offline.logs.tum import read_tum, tum_text
from attennkf_ros.settings.file import read_mapping

POSES = np.array([[1.5, 0.25, -1, 0.5, 0, 0, 0.6, 0.8], [2.5, 1.25, -2, 0.5, 0, 0.6, 0, 0.8]])


@pytest.fixture(scope="module")
def clean(walk, tmp_path_factory):
    path = tmp_path_factory.mktemp("csv") / "log.csv"
    write_csv(path, walk[0][:30])
    np.testing.assert_allclose(Log(path).load(), walk[0][:30], rtol=1e-6)
    return path.read_text(), Log(path).load(), path


def load(path, text, reader=lambda path: Log(path).load()):
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return reader(path)


def each_line(change):
    return lambda text: "".join(change(line) + "\n" for line in text.splitlines())


FORMS = {
    "excel": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "european": lambda text: text.replace(",", ";").replace(".", ","),
    "tabs": lambda text: text.replace(",", "\t"),
    "spaces": lambda text: text.replace(",", "   "),
    "padded": lambda text: text.replace(",", " , "),
    "upper case": str.upper,
    "titled": lambda text: "Go1 walk, day 2\n\n" + text,
    "commented header": lambda text: "# " + text,
    "numpy's savetxt": lambda text: "# " + text.replace(",", " "),
    "empty rows": lambda text: text.replace("\n", "\n\n,,,\n"),
    "no last newline": str.rstrip,
    "cut in mid-line": lambda text: text + "99.0,0.1,0.2,0.",
    "units": lambda text: text.replace("t,gyro_x", "t [s],Gyro X (rad/s)", 1),
    "quoted": each_line(lambda line: '"' + line.replace(",", '","') + '"'),
    "reversed columns": each_line(lambda line: ",".join(line.split(",")[::-1])),
    "extra column": each_line(lambda line: "note," + line + ","),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_csv_as_people_save_it_reads_the_same(clean, form):
    text, expected, path = clean
    np.testing.assert_array_equal(load(path, FORMS[form](text)), expected)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda text: "", "is empty"),
        (lambda text: text.replace("accel_y", "other"), "lacks the column accel_y"),
        (lambda text: text.replace("force_RL", "other"), "lacks the column force_RL"),
        (lambda text: text.replace("force_RL", "gyro_x"), "gyro_x more than once"),
        (lambda text: text.replace("gyro_x", "gyro_x (deg/s)"), "not in s, rad"),
        (lambda text: text.replace(".", ","), "line 2: .* values where 47"),
        (lambda text: text.replace("\n0.032", "\nO.o32"), "line 3, column t"),
        (lambda text: text.replace(",", ";").replace("0.034", "0,034"), "ambiguous"),
        (lambda text: text.encode("utf-16"), "UTF-8"),
    ],
)
def test_a_bad_csv_is_refused_with_its_cause(clean, change, cause):
    text, _, path = clean
    lines = text.splitlines(keepends=True)
    text = lines[0] + "".join(f"{0.03 + 0.002 * i:.3f}," + line.partition(",")[2] for i, line in enumerate(lines[1:]))
    with pytest.raises(LogError, match=cause):
        load(path, change(text))


def test_a_column_map_reads_other_headers(rows, tmp_path):
    rows, path = sample.without(rows[:50], "dq", "tau"), tmp_path / "serow.csv"
    write_csv(path, rows)
    header, body = path.read_text().split("\n", 1)
    for ours, theirs in {
        "^t": "Time(s)",
        "gyro_": "BaseW",
        "accel_": "BaseA",
        "q_": "JointPos",
        r"force_(\w+)": r"\1_Force",
    }.items():
        header = re.sub(ours, theirs, header)
    path.write_text(f"{header}\n{body}")
    np.testing.assert_allclose(Log(path, {}, read_mapping(shipped("config", "serow_columns.yaml"))).load(), rows, 1e-6)


def test_the_shipped_column_map_reads_the_published_log(real):
    columns = read_mapping(shipped("config", "serow_columns.yaml"))
    np.testing.assert_array_equal(Log(shared_file("go1_square_as_published.csv"), {}, columns).load(), real[0])


@pytest.mark.parametrize(
    "change",
    [
        lambda text: "# timestamp tx ty tz qx qy qz qw\n" + text,
        lambda text: "Motion capture\n\n" + text.replace(" ", "\t").replace("\n", "\r\n\r\n"),
        lambda text: "t,x,y,z,qx,qy,qz,qw\n" + text.replace(" ", ", "),
        lambda text: text.replace(" ", ";").replace(".", ","),
        lambda text: "t x y z qw qx qy qz\n" + tum_text(POSES[:, [0, 1, 2, 3, 7, 4, 5, 6]]),
    ],
)
def test_tum_files_as_people_save_them(tmp_path, change):
    np.testing.assert_array_equal(load(tmp_path / "r.tum", change(tum_text(POSES)), read_tum), POSES)


edits = st.lists(
    st.tuples(st.floats(0, 1), st.integers(0, 40), st.binary(max_size=4) | st.sampled_from([b'"', b"\n", b",", b"\r"])),
    max_size=5,
)


def mutated(data, edits):
    for share, cut, insert in edits:
        at = int(share * len(data))
        data = data[:at] + insert + data[at + cut :]
    return data


@given(edits)
def test_fuzzed_text_is_read_or_refused_in_one_line(clean, edits):
    text, _, path = clean
    for data, reader, width in ((text, lambda p: Log(p).load(), 52), (tum_text(POSES) * 4, read_tum, 8)):
        try:
            assert load(path, mutated(data.encode(), edits), reader).shape[1] == width
        except LogError as error:
            assert "\n" not in str(error)


@pytest.mark.parametrize(("name", "scale"), [("t", 1e3), ("time", 1e6), ("timestamp", 1e9), ("t [ms]", 1e3)])
def test_time_in_other_units_is_read(rows, tmp_path, name, scale):
    rows, path = rows[:30], tmp_path / "log.csv"
    write_csv(path, np.c_[(rows[:, :1] + 1.7e9) * scale, rows[:, 1:]])
    t = load(path, name + path.read_text()[1:])[:, sample.T]
    np.testing.assert_allclose(t - 1.7e9, rows[:, sample.T], atol=1e-6)


def test_time_that_could_be_a_count_is_refused(rows, tmp_path):
    write_csv(tmp_path / "log.csv", np.c_[np.arange(30), rows[:30, 1:]])
    with pytest.raises(LogError, match="give its unit"):
        Log(tmp_path / "log.csv").load()


@pytest.mark.parametrize(("order", "early_s"), [((0, 1, 2), 0.0), ((1, 2, 0), 0.0004)])
def test_one_topic_in_each_row_is_read(rows, tmp_path, order, early_s):
    rows, path = sample.without(rows[:800], "contact"), tmp_path / "log.csv"
    topics = [("gyro", "accel"), ("q", "dq", "tau"), ("force",)]
    parts = [sample.without(rows, *(sample.GROUPS.keys() - {"t", *topic})) for topic in topics]
    for part in parts[1:]:
        part[:, sample.T] -= early_s
    write_csv(path, np.stack([parts[k] for k in order], 1).reshape(-1, sample.WIDTH))
    rows[:, sample.JOINT_T] = rows[:, sample.T] - early_s
    np.testing.assert_allclose(load(path, "__time" + path.read_text()[1:].replace("nan", "")), rows, 1e-6, 1e-6)


@pytest.mark.parametrize(
    ("header", "line"),
    [
        (",t,x,y,z,qx,qy,qz,qw", "0,{}"),
        ("timestamp,tx,ty,tz,qx,qy,qz,qw,note", "{},fine"),
        ("frame,,time,x,y,z,qx,qy,qz,qw,", "7,,{},"),
        ("# format: t x y z qx qy qz qw", "{}"),
    ],
)
def test_a_header_picks_the_pose_from_among_other_columns(tmp_path, header, line):
    lines = [line.format(pose.replace(" ", ",")) for pose in tum_text(POSES).splitlines()]
    np.testing.assert_array_equal(load(tmp_path / "r.csv", "\n".join([header, *lines, ""]), read_tum), POSES)
