"""The package as users install and start it, from outside the checkout."""

import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from helpers import planted

from attennkf_ros.dependencies import OLDEST
from attennkf_ros.offline.logs.csv_log import write_csv

ROOT = Path(__file__).parents[1]


def call(*command, **options):
    result = subprocess.run([str(part) for part in command], capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    ignored = shutil.ignore_patterns(".*", "out", "build", "install", "log", "*.egg-info", "__pycache__")
    return shutil.copytree(ROOT, tmp_path_factory.mktemp("workspace") / "src/attennkf_ros", ignore=ignored)


@pytest.fixture(scope="module")
def workspace(source):
    """A shell prefix that sources a colcon build."""
    call(sys.executable, "-m", "colcon", "build", cwd=source.parents[1])
    return ["bash", "-c", f'source {source.parents[1]}/install/setup.bash && exec "$@"', "-"]


@pytest.mark.parametrize(("name", "version"), [("numba", "0.55.1"), ("numpy", "1.21.5"), ("onnxruntime", "1.9.0")])
def test_a_library_that_is_too_old_is_refused_in_one_line(tmp_path, name, version):
    (tmp_path / f"{name}.py").write_text("raise SystemError('too old even to import')")
    (tmp_path / f"{name}-{version}.egg-info").write_text(f"Name: {name}\nVersion: {version}")
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(ROOT)}}
    result = subprocess.run([sys.executable, "-m", "attennkf_ros"], capture_output=True, text=True, **options)
    (line,) = result.stderr.splitlines()
    assert result.returncode == 1 and f"needs {name} {OLDEST[name]} or later, and found {version}; run: pip" in line
    call(sys.executable, "-c", "try: import attennkf_ros\nexcept ImportError: pass", **options)


def test_the_install_page_and_the_check_on_import_keep_to_the_bounds_of_setup_py():
    declared, shown = (
        dict(re.findall(r'"(\w+)>=([\d.]+)"', (ROOT / name).read_text())) for name in ("setup.py", "docs/install.md")
    )
    assert "numba" in shown and shown.items() <= OLDEST.items() <= declared.items()


@pytest.mark.parametrize(
    ("flags", "outcome"), [([], "1 failed, 2 skipped"), (["--require-extras"], "2 failed, 1 error")]
)
def test_an_absent_extra_skips_a_test_unless_extras_are_required(tmp_path, flags, outcome):
    (tmp_path / "conftest.py").write_text((ROOT / "test/conftest.py").read_text() + "ABSENT.append('an_extra')")
    (tmp_path / "test_module.py").write_text("import an_extra")
    (tmp_path / "test_functions.py").write_text("def test_a(): import an_extra\ndef test_b(): import a_typo")
    command = [sys.executable, "-m", "pytest", "--continue-on-collection-errors", *flags]
    environment = os.environ | {"PYTHONPATH": str(ROOT), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_ADDOPTS": ""}
    assert outcome in subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, env=environment).stdout


def test_a_wheel_finds_its_own_models(source, tmp_path):
    call(sys.executable, "-m", "pip", "install", "--no-deps", "--no-build-isolation", "--target", tmp_path, source)
    code = "from attennkf_ros.networks.runtime import *\n"
    code += "print(open_session(path := shipped('models', 'attennc.onnx')) and path)"
    assert call(sys.executable, "-c", code, cwd=tmp_path).startswith(str(tmp_path))


@pytest.mark.ros
def test_replay_runs_from_a_colcon_build(workspace, source, tmp_path):
    write_csv(tmp_path / "log.csv", planted(2, rate_hz=500))  # needs no simulator, so `colcon test` runs it too
    executable = source.parents[1] / "install/attennkf_ros/lib/attennkf_ros/attennkf"
    call(*workspace, executable, "replay", "log.csv", "--out", "out", cwd=tmp_path)
    assert len((tmp_path / "out/odom.tum").read_text().splitlines()) > 250


@contextmanager
def launched(workspace, folder, *arguments, **environment):
    pytest.importorskip("launch_ros", reason="the ROS wheels have no launch_ros; source a ROS 2 to run this")
    command = [*workspace, "ros2", "launch", "attennkf_ros", *arguments]
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "start_new_session": True}
    with subprocess.Popen(command, cwd=folder, env=os.environ | environment, **options) as process:
        try:
            yield
        finally:
            os.killpg(process.pid, signal.SIGINT)
            output = process.communicate(timeout=60)[0]
            print(output)
    assert process.returncode == 0 and "Traceback" not in output and "has died" not in output


@pytest.mark.ros
def test_ros2_launch(workspace, tmp_path):
    import mujoco  # noqa: F401 (without it, the walk below would be awaited for minutes)

    from attennkf_ros.demo.harness import Probe

    (tmp_path / "mine.yaml").write_text("/**: {ros__parameters: {base_link_frame: base, imu_topic: /unused}}")
    arguments = (
        "sim:=true",
        f"sim_domain_id:={os.environ['ROS_DOMAIN_ID']}",
        "params_file:=mine.yaml",
        "imu_topic:=/imu",
    )
    with launched(workspace, tmp_path, "go1_estimator.launch.py", *arguments), Probe() as probe:
        odom = probe.listen("/odom")
        probe.wait_until(lambda: odom.data and odom.messages(-1)[0].pose.pose.position.x > 0.5, "a walk", timeout_s=240)
        assert odom.messages(-1)[0].child_frame_id == "base"


STAND_IN_DRIVER = """
import os, rclpy, signal
from geometry_msgs.msg import TransformStamped
from nav_msgs.msg import Odometry
from tf2_msgs.msg import TFMessage
rclpy.init()
node = rclpy.create_node("unitree_ros_node")
odom, tf = node.create_publisher(Odometry, "/odom", 1), node.create_publisher(TFMessage, "/tf", 1)
pose = TFMessage(transforms=[TransformStamped(child_frame_id="base_link")])
node.create_timer(0.02, lambda: (odom.publish(Odometry()), tf.publish(pose)))
signal.signal(signal.SIGINT, lambda *_: os._exit(0))
rclpy.spin(node)
"""


@pytest.mark.ros
def test_the_snt_arg_launch_file_moves_the_drivers_odometry_aside(workspace, rows, tmp_path):
    from tf2_msgs.msg import TFMessage

    from attennkf_ros.demo.harness import Probe, serialise

    launch = "from launch import LaunchDescription\nfrom launch_ros.actions import Node\n"
    launch += "def generate_launch_description():\n"
    launch += " return LaunchDescription([Node(package='unitree_ros', executable='driver')])"
    files = {
        "share/ament_index/resource_index/packages/unitree_ros": "",
        "share/unitree_ros/launch/unitree_driver_launch.py": launch,
        "lib/unitree_ros/driver": f"#!{sys.executable}{STAND_IN_DRIVER}",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o755)
    prefixes = f"{tmp_path}:{os.environ['AMENT_PREFIX_PATH']}"
    with launched(workspace, tmp_path, "snt_arg.launch.py", AMENT_PREFIX_PATH=prefixes), Probe() as probe:
        ours = probe.listen("/odom"), probe.listen("/tf", TFMessage)
        theirs = probe.listen("/unitree/odom"), probe.listen("/unitree/tf", TFMessage)
        probe.advertise()
        probe.connect()
        probe.play(serialise(rows[:1000:10]), 50)
        probe.wait_until(lambda: all(inbox.data for inbox in ours + theirs), "both odometries")
        assert {message.header.frame_id for message in ours[0].messages()} == {"odom"}


def test_a_run_leaves_nothing_of_onnxruntime_in_the_home_folder(tmp_path):
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("ORT_", "XDG_"))}
    code = "from attennkf_ros.networks.runtime import *\nopen_session(shipped('models', 'contact.onnx'))"
    call(sys.executable, "-c", code, cwd=tmp_path, env=environment | {"HOME": str(tmp_path), "PYTHONPATH": str(ROOT)})
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("lock", ["lock.txt", "lock-numpy1.txt"])
def test_every_dependency_is_locked(lock):
    locked = set(re.findall(r"^([\w-]+)==", (ROOT / "dev" / lock).read_text(), re.MULTILINE))
    declared = {name.lower() for name in re.findall(r'"([\w-]+)[>=]=\d', (ROOT / "setup.py").read_text())}
    assert declared - locked == {"unitree-legged-sdk"}  # installed without its dependencies, at one version
