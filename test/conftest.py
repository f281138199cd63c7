import importlib.util
import os
import platform
import re
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

from attennkf_ros.core import sample
from attennkf_ros.offline.logs.log import Log
from attennkf_ros.offline.reference.loading import load_reference
from attennkf_ros.offline.trajectory import Trajectory
from attennkf_ros.system.loopback import loopback_environment

SHARED = Path(__file__).resolve().parents[2] / "shared" / "data"
# What tests use beyond package.xml, and so beyond what rosdep installs.
EXTRAS = "cma colcon evo gtsam lz4 matplotlib mcap mujoco onnx pip ros2_unitree_legged_msgs rosbags threadpoolctl torch"
EXTRAS += " unitree_go zstandard bokeh orjson marionette_driver"
ABSENT = [name for name in EXTRAS.split() if not importlib.util.find_spec(name)]

os.environ.update(loopback_environment())
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--require-extras", action="store_true", help="fail, not skip, a test whose library is absent")
    parser.addoption("--record-golden", action="store_true", help="write the golden summaries that are absent")


def pytest_configure(config):
    config.addinivalue_line("markers", "ros: needs rclpy")


def pytest_runtest_setup(item):
    if item.get_closest_marker("ros") and not importlib.util.find_spec("rclpy"):
        if (platform.system(), platform.machine()) == ("Linux", "x86_64"):
            pytest.fail("rclpy is missing although its wheels exist for this machine; run `make test`")
        pytest.skip("no ROS 2 is sourced, and its wheels exist only for x86_64 Linux")


def skip_if_an_extra_was_missed(report, config):
    """Goes by the failure's text, since the import may have failed in a command or in another process."""
    if report.failed and not config.getoption("--require-extras"):
        text = report.longreprtext + report.capstdout + report.capstderr
        for name in ABSENT:
            if re.search(rf"(No module named \W*|this needs ){name}\b", text):
                reason = f"needs {name}, which rosdep does not install; `make test` runs this"
                report.outcome, report.longrepr = "skipped", (report.fspath, 1, reason)


@pytest.hookimpl(hookwrapper=True)
def pytest_make_collect_report(collector):
    skip_if_an_extra_was_missed((yield).get_result(), collector.config)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    skip_if_an_extra_was_missed((yield).get_result(), item.config)


def shared_file(name):
    if not (SHARED / name).exists():
        pytest.skip(f"../shared/data/{name} is absent")
    return SHARED / name


@pytest.fixture(scope="session")
def walk():
    """Samples and true trajectory of a 16 s trot on soft ground."""
    from attennkf_ros.sim.episode import Episode
    from attennkf_ros.sim.logs import simulate

    rows, truth = simulate(Episode(2_000_001, "soft", duration_s=16), 500)
    return rows, Trajectory.from_truth(truth)


@pytest.fixture
def rows(walk):
    return walk[0].copy()


@pytest.fixture(scope="session")
def recorded():
    """A function that gives a recorded log's samples, and its motion capture if it has any."""

    @cache
    def load(name):
        log, poses = Log(shared_file(f"{name}.csv")), SHARED / f"{name.removesuffix('_500hz')}.tum"
        return log.load(), load_reference(str(poses), log) if poses.exists() else None

    return load


@pytest.fixture(scope="session")
def real(recorded):
    return recorded("go1_square")


@pytest.fixture(scope="session")
def simulated_square():
    """A stand-in for the recorded Go1: at 400 Hz with foot force, it stands, trots a square and stands again."""
    from attennkf_ros.sim.episode import Episode, build
    from attennkf_ros.sim.logs import sensed

    episode = Episode(2_000_030, severity=0.6)
    simulation, parts = build(episode, np.random.default_rng(30)), []
    for t in np.arange(0, 25.4, 0.1):
        walking, corner = 3 < t < 22, (t - 3) % 5 > 3.7
        simulation.command["stepping"] = 2.8 < t < 22.5
        simulation.command["velocity"] = walking * np.array([0.2, 0, 1.2] if corner else [0.8, 0, 0])
        parts.append(simulation.advance(100))
    truth = np.concatenate(parts)
    reference = Trajectory.from_truth(truth).at(np.arange(3, 22.5, 0.01))
    return sample.without(sensed(truth, episode, 400), "dq", "tau"), reference


@pytest.fixture(scope="session", params=["simulated", "recorded"])
def square(request):
    """Samples and reference of a trot round a square. A test with this runs even where there is no recording."""
    return request.getfixturevalue("real" if request.param == "recorded" else "simulated_square")


@pytest.fixture(scope="session")
def policy():
    return str(shared_file("go1_policy.onnx"))
