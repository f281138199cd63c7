import importlib.util
import os
import platform
from pathlib import Path

import pytest
from hypothesis import settings

from attennkf_ros.evaluation.reference import load_reference
from attennkf_ros.evaluation.trajectory import Trajectory
from attennkf_ros.inputs.logs import Log
from attennkf_ros.loopback import loopback_environment
from attennkf_ros.sim.episode import Episode
from attennkf_ros.sim.logs import simulate

SHARED = Path(__file__).resolve().parents[2] / "shared" / "data"

os.environ.update(loopback_environment())
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


def pytest_configure(config):
    config.addinivalue_line("markers", "ros: needs rclpy")


def pytest_runtest_setup(item):
    if item.get_closest_marker("ros") and not importlib.util.find_spec("rclpy"):
        if (platform.system(), platform.machine()) == ("Linux", "x86_64"):
            pytest.fail("rclpy is missing although its wheels exist for this machine; run `make test`")
        pytest.skip("no ROS 2 is sourced, and its wheels exist only for x86_64 Linux")


def shared_file(name):
    if not (SHARED / name).exists():
        pytest.skip(f"../shared/data/{name} is absent")
    return SHARED / name


@pytest.fixture(scope="session")
def walk():
    """Samples and true trajectory of a 16 s trot on soft ground."""
    rows, truth = simulate(Episode(2_000_001, "soft", duration_s=16), 500)
    return rows, Trajectory.from_truth(truth)


@pytest.fixture
def rows(walk):
    return walk[0].copy()


@pytest.fixture(scope="session")
def real():
    """Samples and motion capture of the recorded Go1."""
    log = Log(shared_file("go1_square.csv"))
    return log.load(), load_reference(str(shared_file("go1_square.tum")), log)


@pytest.fixture(scope="session")
def policy():
    return str(shared_file("go1_policy.onnx"))
