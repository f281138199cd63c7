"""Motive's and Vicon's exports, laid out as their public parsers expect them."""

import re

import numpy as np
import pytest
from hypothesis import given
from test_text_files import edits, mutated

from attennkf_ros import Config
from attennkf_ros.errors import LogError
from attennkf_ros.offline.logs.log import Log
from attennkf_ros.offline.reference.check import check_reference
from attennkf_ros.offline.reference.loading import load_reference
from attennkf_ros.offline.replay.recording import estimates_of
from attennkf_ros.offline.trajectory import Trajectory

FIRST_FRAME = 41
_T = np.arange(6) / 100
SHORT = Trajectory.from_poses(_T, np.c_[_T, 2 * _T, _T + 0.3], np.tile([0.1, 0.5, -0.5, 0.7], (6, 1)))


def cells(values):
    return ",".join(f"{value:.7f}" for value in values)


def motive(poses, unit="Millimeters", names=("wand", "dog")):
    """The last body has the poses, and is lost in the third frame."""
    kinds = ["Rigid Body"] * 8 + ["Rigid Body Marker"] * 3
    header = [
        f"Format Version,1.23,Take Name,walk,Export Frame Rate,100.000000,Rotation Type,Quaternion,Length Units,{unit}",
        "",
        ",Type," + ",".join(kinds * len(names)),
        ",Name," + ",".join(name + mark for name in names for mark in [""] * 8 + [":Marker1"] * 3),
        ",ID" + ',"9E7"' * 11 * len(names),
        "," + (",Rotation" * 4 + ",Position" * 3 + ",Mean Marker Error" + ",Position" * 3) * len(names),
        "Frame,Time (Seconds)" + ",X,Y,Z,W,X,Y,Z,,X,Y,Z" * len(names),
    ]
    values = np.c_[
        poses.xyzw, poses.position * {"Meters": 1, "Millimeters": 1000}.get(unit, 1), poses.position, poses.t
    ]
    others = "0,0,0,1,5,5,5,0,5,5,5," * (len(names) - 1)
    lines = [
        f"{k},{(FIRST_FRAME - 1 + k) / 100:.6f},{others}{cells(row) if k != 2 else ',' * 10}"
        for k, row in enumerate(values)
    ]
    return "\n".join([*header, *lines, ""])


def motive_1_21(poses):
    """Its header's rows have no labels."""
    text = re.sub("\n,(Type|Name|ID),", "\n,,", motive(poses, "Meters"))
    return text.replace("1.23", "1.21", 1).replace("Time (Seconds)", "Time")


def vicon(poses, form="helical", unit="rad", section="Objects"):
    rotation = poses.rotation
    turns = {"helical": rotation.as_rotvec(), "euler": rotation.as_euler("XYZ"), "quaternion": poses.xyzw}[form]
    count = turns.shape[1]
    header = [
        section,
        "100",
        ",,Global Angle wand:wand,,,,,,Global Angle dog:dog" + "," * (count + 2),
        "Frame,Sub Frame,RX,RY,RZ,TX,TY,TZ,RX,RY,RZ" + ",RW" * (count - 3) + ",TX,TY,TZ",
        ",,rad,rad,rad,mm,mm,mm" + f",{unit if count == 3 else ''}" * count + ",mm" * 3,
    ]
    values = np.c_[np.degrees(turns) if unit == "deg" else turns, 1000 * poses.position]
    lines = [f"{FIRST_FRAME + k},0,0,0,0,5,5,5" + f",{cells(row)}" * (k != 2) for k, row in enumerate(values)]
    return "\n".join([*header, *lines, "", ""])


def nexus(poses):
    devices = "Devices\n1000\n,,Plate - Force,,\nFrame,Sub Frame,Fx,Fy,Fz\n,,N,N,N\n" + "1,0,1,2,3\n" * 200 + "\n"
    markers = "Trajectories\n100\n,,dog:M1,,\nFrame,Sub Frame,X,Y,Z\n,,mm,mm,mm\n1,0,7,7,7\n"
    return devices + vicon(poses, unit="deg", section="Segments") + markers


def load(folder, text, body=":dog"):
    (folder / "take.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return load_reference(f"{folder / 'take.csv'}{body}", Log(folder / "log.csv"))


@pytest.mark.parametrize(
    "saved",
    [
        str,
        str.upper,
        lambda text: "\ufeffLab 2, run 4\n\n" + text.replace("\n", "\r\n\r\n"),
        lambda text: text.replace(",", ";").replace(".", ","),
        lambda text: text.replace(",", "\t"),
    ],
)
@pytest.mark.parametrize("export", [motive, motive_1_21, vicon, lambda poses: vicon(poses, "quaternion"), nexus])
def test_an_export_gives_its_bodys_poses_in_seconds_and_metres(tmp_path, export, saved):
    read, seen = load(tmp_path, saved(export(SHORT))), [0, 1, 3, 4, 5]
    np.testing.assert_allclose(read.t, SHORT.t[seen] + (FIRST_FRAME - 1) / 100)
    np.testing.assert_allclose(np.c_[read.position, read.xyzw], np.c_[SHORT.position, SHORT.xyzw][seen], atol=1e-6)


def test_a_lone_body_needs_no_name(tmp_path):
    assert len(load(tmp_path, motive(SHORT, names=["dog"]), "").t) == 5


@pytest.mark.parametrize(
    ("text", "body", "cause"),
    [
        (motive(SHORT), "", "holds wand, dog; choose one"),
        (vicon(SHORT), ":cat", "wand:wand, Global Angle dog:dog; choose one"),
        (motive(SHORT).replace(",W,", ",,"), ":dog", "Rotation Type set to Quaternion"),
        (motive(SHORT).replace("Rigid Body", "Marker"), "", "no rigid body"),
        (re.sub(",Type,.*\n", "", motive(SHORT)), "", "types and names"),
        (motive(SHORT, "Feet"), ":dog", "unit 'Feet'"),
        (vicon(SHORT).replace("\n100\n", "\n"), ":dog", "frame rate"),
        (vicon(SHORT).replace("RX", "X"), "", "no object or segment"),
        ("0 0 0 0 0 0 0 1\n", ":dog", "chooses nothing"),
    ],
)
def test_an_export_that_cannot_be_used_is_refused_by_cause(tmp_path, text, body, cause):
    with pytest.raises(LogError, match=cause):
        load(tmp_path, text, body)


@pytest.mark.parametrize("form", ["helical", "euler"])
def test_the_gyro_tells_what_three_angles_mean(simulated_square, tmp_path, form):
    rows, truth = simulated_square
    read, reading = check_reference(load(tmp_path, vicon(truth, form)), estimates_of(rows, Config()))
    assert reading.quaternion_order == form and reading.confirmed
    assert np.quantile((read.rotation * truth.at(read.t).rotation.inv()).magnitude(), 0.99) < 0.005


@pytest.mark.parametrize("export", [motive, vicon])
def test_a_fuzzed_export_is_read_or_refused_in_one_line(tmp_path, export):
    @given(edits)
    def check(edits):
        try:
            assert len(load(tmp_path, mutated(export(SHORT).encode(), edits)).t) <= 7
        except LogError as error:
            assert "\n" not in str(error)

    check()
