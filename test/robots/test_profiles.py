import pickle
from dataclasses import replace

from attennkf_ros import Config
from attennkf_ros.robots.profiles import PROFILES


def test_replacing_the_robot_brings_its_geometry():
    for config in (Config(), pickle.loads(pickle.dumps(Config())), replace(Config(robot="go2"), level_floor=False)):
        assert replace(config, robot="aliengo") == Config(robot="aliengo")


def test_a_dimension_that_was_set_outlives_the_robot_even_at_the_old_ones_value():
    expected = Config(robot="aliengo", foot_radius=0.02)
    assert replace(Config(foot_radius=0.02), robot="aliengo") == expected
    assert replace(Config(), robot="aliengo", foot_radius=0.02) == expected
    assert replace(replace(Config(), foot_radius=0.02), robot="aliengo") == expected


def test_a_profile_may_place_the_imu(monkeypatch):
    monkeypatch.setitem(PROFILES, "a1", PROFILES["a1"] | {"imu_position": [0.01, 0, 0.04]})
    assert replace(Config(), robot="a1").imu_position == (0.01, 0, 0.04)
    assert Config(robot="a1", imu_position=(0, 0, 0)).imu_position == Config().imu_position == (0, 0, 0)
