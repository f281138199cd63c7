"""The launch files beside other software. Each executable is a stand-in that records how it was started."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import fields
from pathlib import Path

import pytest

from attennkf_ros.config import GROUPS
from attennkf_ros.errors import ConfigError
from attennkf_ros.ros.launch_plan import ARGUMENTS, make_plan
from attennkf_ros.system.loopback import exports, is_on_loopback, loopback_environment

ROOT = Path(__file__).parents[2]
ROBOT_DDS = {
    "CYCLONEDDS_URI": '<General><Interfaces><NetworkInterface name="robot0"/></Interfaces></General>',
    "FASTRTPS_DEFAULT_PROFILES_FILE": "robot0.xml",
    "FASTDDS_DEFAULT_PROFILES_FILE": "robot0.xml",
    "FASTDDS_ENVIRONMENT_FILE": "robot0.json",
}
NAV2_PARAMS = "amcl: {ros__parameters: {alpha1: 0.2}}"


def plan(passed, command_line=None):
    return make_plan(passed, command_line or {}, "/", ROOT / "config")


def test_passed_arguments_outrank_the_command_line_which_outranks_the_file(tmp_path):
    (tmp_path / "p.yaml").write_text("imu_topic: /a\nforce_topic: /a\ncontact_topic: /a\nuse_sim_time: true")
    passed = {"params_file": str(tmp_path / "p.yaml"), "imu_topic": "/c"}
    (estimator,) = plan(passed, {"imu_topic": "/b", "force_topic": "/b"}).processes
    assert estimator.parameters == {"imu_topic": "/c", "force_topic": "/b", "contact_topic": "/a", "use_sim_time": True}


def test_another_nodes_file_is_an_error_only_if_it_is_passed_to_us(tmp_path):
    (tmp_path / "nav2.yaml").write_text(NAV2_PARAMS)
    argument = {"params_file": str(tmp_path / "nav2.yaml")}
    assert "no section" in plan({}, argument).notes[0]
    with pytest.raises(ConfigError, match="must stand under"):
        plan(argument)


def test_common_argument_names_count_only_if_they_are_passed_to_us():
    arguments = {"robot": "a1", "publish_tf": "false", "namespace": "dog1"}
    assert plan(arguments).processes[0].parameters == {"robot": "a1", "publish_tf": False}
    assert plan({}, arguments) == plan({})


def test_every_setting_is_an_argument_and_arrives_with_the_type_that_ros_declares():
    assert {item.name for group in GROUPS for item in fields(group)} <= ARGUMENTS.keys()
    passed = {"footprint_frame": "base_footprint", "stride_scale": "1", "imu_rpy": "[0, 0.1, 0]", "level_floor": "True"}
    found = plan(passed).processes[0].parameters
    assert repr([found[name] for name in passed]) == "['base_footprint', 1.0, [0.0, 0.1, 0.0], True]"
    assert plan({}, passed) == plan({})


def test_a_misspelt_or_unknown_argument_or_a_bad_value_is_named():
    with pytest.raises(ConfigError, match="did you mean footprint_frame"):
        plan({"footprint_frme": "base_footprint"})
    with pytest.raises(ConfigError, match="stride_scale must be a number from 0.5 to 2"):
        plan({"stride_scale": "long"})
    assert "no argument lidar" in plan({"lidar": "true"}).notes[0]


def test_a_namespace_takes_tf_with_it(monkeypatch, tmp_path):
    monkeypatch.setenv("ROS_HOME", str(tmp_path))
    rviz, estimator = plan({"namespace": "dog1", "rviz": "true"}).processes
    assert rviz.remappings == estimator.remappings == [("/tf", "tf"), ("/tf_static", "tf_static")]
    assert not plan({"namespace": "dog1", "shared_tf": "true"}).processes[0].remappings


@pytest.mark.parametrize("arguments", [{"namespace": "dog 1"}, {"namespace": "1"}, {"robot": "a1", "sim": "true"}])
def test_a_bad_namespace_or_simulated_robot_is_refused(arguments):
    with pytest.raises(ConfigError):
        plan(arguments)


@pytest.mark.parametrize("name", ROBOT_DDS)
def test_a_middlewares_own_configuration_is_not_loopback(monkeypatch, name):
    assert is_on_loopback()
    monkeypatch.setenv(name, ROBOT_DDS[name])
    assert not is_on_loopback()
    assert plan({"sim": "true"}).environment[name] != ROBOT_DDS[name] and not plan({}).environment


def test_the_printed_exports_work_in_a_shell():
    wanted = loopback_environment(77)
    printed = subprocess.check_output(["sh", "-c", f"{exports(wanted)}; env"], env=os.environ | ROBOT_DDS, text=True)
    assert {f"{name}={value}" for name, value in wanted.items() if value} <= set(printed.splitlines())
    assert "robot0" not in printed


STAND_IN = """
import json, os, signal, sys, time, yaml
signal.signal(signal.SIGINT, lambda *_: os._exit(0))
record = {"pid": os.getpid(), "arguments": sys.argv[1:], "environment": dict(os.environ), "parameters": {}}
for option, value in zip(sys.argv, sys.argv[1:]):
    if option == "--params-file":
        for section in yaml.load(open(value), yaml.FullLoader).values():
            record["parameters"].update(section["ros__parameters"])
name = os.path.basename(sys.argv[0]) + "".join(a[6:] for a in sys.argv if a.startswith("__ns:=")).replace("/", ".")
json.dump(record, open(name + ".partial", "w"))
os.rename(name + ".partial", name.rstrip(".") + ".json")
time.sleep(120)
"""
PRELUDE = """
from ament_index_python.packages import get_package_share_directory as share
from launch import LaunchDescription
from launch.actions import *
from launch.launch_description_sources import PythonLaunchDescriptionSource as Source
from launch.substitutions import LaunchConfiguration as Value
from launch_ros.actions import *
def include(package, file, **arguments):
    return IncludeLaunchDescription(Source(f"{share(package)}/launch/{file}"), launch_arguments=arguments.items())
def ours(file="go1_estimator.launch.py", **arguments):
    return include("attennkf_ros", file, **arguments)
def nav2(**arguments):
    return include("nav2", "nav2.launch.py", **arguments)
def generate_launch_description():
    return LaunchDescription([%s])
"""
NAV2 = """DeclareLaunchArgument("params_file", default_value="nav2.yaml"),
DeclareLaunchArgument("use_sim_time", default_value="False"),
Node(package="nav2", executable="amcl", arguments=[Value("params_file"), Value("use_sim_time")])"""
DRIVER = """DeclareLaunchArgument("params_file", default_value="unused"),
DeclareLaunchArgument("wifi", default_value="false"),
Node(package="unitree_ros", executable="driver", arguments=[Value("params_file"), Value("wifi")])"""
EXECUTABLES = {
    "attennkf_ros": ["estimator_node", "sim_node", "waypoint_controller"],
    "rviz2": ["rviz2"],
    "nav2": ["amcl"],
    "unitree_ros": ["driver"],
}
BOTH_FILES = pytest.mark.parametrize("file", ["go1_estimator.launch.py", "snt_arg.launch.py"])


class Launch:
    def __init__(self, folder):
        self.folder, self.process, self.exit_status = folder, None, 0
        files = {
            "nav2.yaml": NAV2_PARAMS,
            "ours.yaml": "attennkf: {ros__parameters: {odom_frame: ours}}",
            "share/nav2/launch/nav2.launch.py": PRELUDE % NAV2,
            "share/unitree_ros/launch/unitree_driver_launch.py": PRELUDE % DRIVER,
        }
        for package, names in EXECUTABLES.items():
            files[f"share/ament_index/resource_index/packages/{package}"] = ""
            files |= {f"lib/{package}/{name}": f"#!{sys.executable}{STAND_IN}" for name in names}
        for name, text in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)
            (folder / name).chmod(0o755)
        for name in ("launch", "config"):
            shutil.copytree(ROOT / name, folder / "share/attennkf_ros" / name)

    def start(self, *arguments, **environment):
        environment |= {"AMENT_PREFIX_PATH": str(self.folder), "ROS_HOME": str(self.folder / "home")}
        environment |= {"PYTHONPATH": f"{ROOT}:{os.environ.get('PYTHONPATH', '')}", "PYTHONUNBUFFERED": "1"}
        environment["AMENT_PREFIX_PATH"] += ":" + os.environ["AMENT_PREFIX_PATH"]
        with open(self.folder / "output", "w") as output:
            options = {"stdout": output, "stderr": output, "start_new_session": True, "cwd": self.folder}
            self.process = subprocess.Popen(["ros2", "launch", *arguments], env=os.environ | environment, **options)

    def start_robot(self, actions, *arguments, **environment):
        (self.folder / "robot.launch.py").write_text(PRELUDE % actions)
        self.start("robot.launch.py", *arguments, **environment)

    @property
    def output(self):
        return (self.folder / "output").read_text()

    def until(self, condition):
        deadline = time.monotonic() + 60
        while not condition():
            assert time.monotonic() < deadline and self.process.poll() is None, self.output
            time.sleep(0.02)

    def __getitem__(self, name):
        path = self.folder / f"{name}.json"
        self.until(path.exists)
        return json.loads(path.read_text())

    def runs(self, name):
        return Path(f"/proc/{self[name]['pid']}").exists()


@pytest.fixture
def launch(tmp_path):
    pytest.importorskip("launch_ros", reason="the ROS wheels have no launch_ros; source a ROS 2 to run this")
    launch = Launch(tmp_path)
    yield launch
    if launch.process.poll() is None:
        os.killpg(launch.process.pid, signal.SIGINT)
    assert launch.process.wait(60) == launch.exit_status, launch.output


def test_our_exit_stops_only_our_processes(launch):
    launch.start("attennkf_ros", "snt_arg.launch.py", "sim:=true", "rviz:=true", "wifi:=true", "params_file:=ours.yaml")
    assert launch["driver"]["arguments"][0].endswith("unitree_ros/config/params.yaml")
    assert launch["driver"]["arguments"][1] == "true" and launch["estimator_node"]["parameters"]["odom_frame"] == "ours"
    assert launch.runs("waypoint_controller") and launch.runs("rviz2")
    os.kill(launch["estimator_node"]["pid"], signal.SIGKILL)
    launch.until(lambda: not launch.runs("waypoint_controller"))
    time.sleep(0.3)
    assert launch.runs("driver") and launch.runs("rviz2")


def test_alone_the_launch_ends_with_the_simulator(launch):
    launch.start("attennkf_ros", "go1_estimator.launch.py", "sim:=true")
    assert launch.runs("estimator_node") and launch.runs("waypoint_controller")
    os.kill(launch["sim_node"]["pid"], signal.SIGKILL)
    launch.exit_status = launch.process.wait(60)
    assert launch.exit_status == 1


def test_a_refused_launch_fails(launch):
    launch.start("attennkf_ros", "go1_estimator.launch.py", "stride_scale:=9")
    launch.exit_status = launch.process.wait(60)
    assert launch.exit_status == 1 and "stride_scale must be" in launch.output


def test_our_mistakes_stop_nobody_else(launch):
    (launch.folder / "typo.yaml").write_text("/**: {ros__parameters: {robot_ip: x, publish_tff: false}}")
    launch.start_robot("nav2(), ours(params_file='typo.yaml'), ours(params_file='absent.yaml'), ours(sim='maybe')")
    assert launch["amcl"] and launch.output.count("the estimator is not started") == 3
    time.sleep(0.3)
    assert launch.runs("amcl") and "did you mean publish_tf" in launch.output


def test_each_robot_gets_its_own_section(launch):
    sections = [f"/dog{n}/attennkf: {{ros__parameters: {{odom_frame: odom{n}}}}}" for n in (1, 2)]
    (launch.folder / "fleet.yaml").write_text("\n".join([*sections, "/**: {ros__parameters: {robot_ip: x}}"]))
    launch.start_robot("*(GroupAction([PushRosNamespace(f'dog{n}'), ours(params_file='fleet.yaml')]) for n in (1, 2))")
    for n in (1, 2):
        assert launch[f"estimator_node.dog{n}"]["parameters"] == {"odom_frame": f"odom{n}"}


def test_a_namespace_argument_nests_and_chooses_its_section(launch):
    (launch.folder / "fleet.yaml").write_text("/lab/dog1/attennkf: {ros__parameters: {odom_frame: one}}")
    one = "GroupAction([PushRosNamespace('lab'), ours(namespace='dog1', params_file='fleet.yaml', robot='a1')])"
    launch.start_robot(f"{one}, ours('snt_arg.launch.py', namespace='dog2'), nav2()")
    assert launch["estimator_node.lab.dog1"]["parameters"] == {"odom_frame": "one", "robot": "a1"}
    assert "/tf:=tf" in launch["estimator_node.lab.dog1"]["arguments"] and launch["amcl"] and launch["driver"]
    assert launch["estimator_node.dog2"]["parameters"]["imu_topic"] == "/imu"


def test_two_real_estimators_each_serve_their_own_robot(launch, rows):
    from diagnostic_msgs.msg import DiagnosticArray
    from sensor_msgs.msg import Imu, JointState
    from tf2_msgs.msg import TFMessage

    from attennkf_ros.demo.harness import Probe, serialise

    real = f"#!{sys.executable}\nfrom attennkf_ros.ros.estimator_node import main\nmain()"
    (launch.folder / "lib/attennkf_ros/estimator_node").write_text(real)
    launch.start_robot("ours(namespace='dog1'), ours(namespace='dog2', robot='a1')")
    with Probe() as probe:
        dogs, kinds = ("dog1", "dog2"), {"joint_states": JointState, "imu": Imu}
        drivers = [probe.node.create_publisher(kinds[name], f"/{dog}/{name}", 200) for dog in dogs for name in kinds]
        inboxes = [probe.listen(f"/{dog}/odom") for dog in dogs] + [probe.listen(f"/{d}/tf", TFMessage) for d in dogs]
        diagnostics = probe.listen("/diagnostics", DiagnosticArray)
        launch.until(lambda: all(driver.get_subscription_count() for driver in drivers))
        probe.connect()
        for burst in serialise(rows[:1000]):
            for driver, data in zip(drivers, burst * 2, strict=True):
                driver.publish(data)
            time.sleep(0.002)
        probe.wait_until(lambda: all(len(inbox.data) > 100 for inbox in inboxes), "both robots", timeout_s=20)
        statuses = [message.status[0] for message in diagnostics.messages()]
        named = {(status.name, status.hardware_id) for status in statuses}
        assert named == {("dog1/attennkf: odometry", "go1"), ("dog2/attennkf: odometry", "a1")}
        assert not any("another" in status.message for status in statuses) and not probe.node.count_publishers("/tf")


@BOTH_FILES
def test_nav2s_arguments_do_not_reach_us(launch, file):
    launch.start_robot(f"nav2(params_file='ours.yaml', use_sim_time='True', sim='true'), ours('{file}')")
    assert launch["estimator_node"]["parameters"] == {"robot": "go1"}
    assert "use_sim_time:=True is another launch file's" in launch.output and "Simulating" not in launch.output


@BOTH_FILES
@pytest.mark.parametrize("passed", ["", "params_file='ours.yaml', use_sim_time='true'"])
def test_our_arguments_do_not_reach_nav2(launch, file, passed):
    launch.start_robot(f"ours('{file}', {passed}), nav2()")
    assert launch["amcl"]["arguments"][:2] == ["nav2.yaml", "False"]
    expected = {"odom_frame": "ours", "use_sim_time": True} if passed else {"robot": "go1"}
    assert launch["estimator_node"]["parameters"] == expected


def test_the_includers_command_line_reaches_both_and_survives_us(launch):
    launch.start_robot("ours(params_file='ours.yaml'), nav2()", "params_file:=theirs.yaml", "use_sim_time:=true")
    assert launch["amcl"]["arguments"][:2] == ["theirs.yaml", "true"]
    assert launch["estimator_node"]["parameters"] == {"odom_frame": "ours", "use_sim_time": True}


def test_an_includers_own_argument_survives_us(launch):
    own = "DeclareLaunchArgument('params_file', default_value='own.yaml'), SetLaunchConfiguration('use_sim_time', '1')"
    launch.start_robot(f"{own}, ours(params_file='ours.yaml', use_sim_time=Value('use_sim_time')), nav2()")
    assert launch["amcl"]["arguments"][:2] == ["own.yaml", "1"]
    assert launch["estimator_node"]["parameters"] == {"odom_frame": "ours", "use_sim_time": True}


def test_an_include_that_is_made_as_the_launch_runs_gets_its_arguments_and_passes_over_nav2s_file(launch):
    launch.start_robot("nav2(), OpaqueFunction(function=lambda _: [ours(robot='a1')])")
    assert launch["estimator_node"]["parameters"] == {"robot": "a1", "use_sim_time": False}


def test_the_simulations_environment_is_its_own(launch):
    launch.start_robot("ours(sim='true', world_twist='true'), nav2()", **ROBOT_DDS)
    for name in EXECUTABLES["attennkf_ros"]:
        environment = launch[name]["environment"]
        assert all(environment.get(key, "") == value for key, value in loopback_environment(77).items())
        assert not any("robot0" in value for value in environment.values())
    assert launch["amcl"]["environment"].items() >= (loopback_environment() | ROBOT_DDS).items()
