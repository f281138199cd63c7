from dataclasses import asdict, fields
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from attennkf_ros import Config
from attennkf_ros.config import GROUPS, make_configs
from attennkf_ros.errors import ConfigError
from attennkf_ros.settings.file import gather_settings, read_settings, settings_text

ROOT = Path(__file__).parents[2]


def test_the_shipped_yaml_shows_the_defaults():
    assert (ROOT / "config/go1.yaml").read_text() == settings_text({})


def test_every_setting_survives_writing_and_reading(tmp_path):
    values = {name: value for group in make_configs({"gyro_bias_walk": 1e-6}) for name, value in asdict(group).items()}
    (tmp_path / "all.yaml").write_text(settings_text(values))
    assert make_configs(read_settings(tmp_path / "all.yaml")) == make_configs(values)


@pytest.mark.parametrize(
    "text",
    [
        "foot_radius: 0.03\nrobot: A1",
        "\ufeff# mine\r\nattennkf:\r\n  ros__parameters:\r\n    foot_radius: 3e-2\r\n    robot: a1\r\n",
        "other: {ros__parameters: {x: 1}}\n/**: {ros__parameters: {foot_radius: .03, robot: a1, use_sim_time: true}}",
    ],
)
def test_files_as_people_write_them(tmp_path, text):
    (tmp_path / "c.yaml").write_bytes(text.encode())
    assert make_configs(read_settings(tmp_path / "c.yaml"))[0] == Config(robot="a1", foot_radius=0.03)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("foot_radious: 0.02", "did you mean foot_radius"),
        ("foot_radius: 20", "from 0 to 0.1"),
        ("foot_radius: .nan", "foot_radius must be a number"),
        ("imu_position: [1, 2]", "list of 3"),
        ("robot: spot", "one of go1, a1, go2, aliengo, b2"),
        ("publish_tf: maybe", "true or false"),
        ("odom_frame: base_link", "two names"),
        ("robot: a1\nrobot: go1", "set twice"),
        ("estimator: {ros__parameters: {robot: a1}}", "must stand under"),
        ("robot: !!python/object/apply:os.getcwd []", "not valid YAML"),
    ],
)
def test_bad_settings_are_named(tmp_path, text, cause):
    (tmp_path / "c.yaml").write_text(text)
    with pytest.raises(ConfigError, match=cause):
        gather_settings(tmp_path / "c.yaml", [])


FLEET = """
/dog1/attennkf: {ros__parameters: {odom_frame: dog1/odom, robot: a1}}
dog2: {attennkf: {ros__parameters: {odom_frame: dog2/odom}}}
/dog2/**: {ros__parameters: {mass: 15.0}}
/**: {ros__parameters: {robot: go2, odom_frame: any}}
"""


def settings_in(tmp_path, text, namespace=None):
    (tmp_path / "c.yaml").write_text(text)
    warnings = []
    return read_settings(tmp_path / "c.yaml", namespace, warnings.append), " ".join(warnings)


def test_each_robot_gets_its_own_section(tmp_path):
    assert settings_in(tmp_path, FLEET, "/dog1") == ({"odom_frame": "dog1/odom", "robot": "a1"}, "")
    assert settings_in(tmp_path, FLEET, "dog2/") == ({"odom_frame": "dog2/odom", "robot": "go2", "mass": 15}, "")
    settings, warning = settings_in(tmp_path, FLEET, "/dog10")
    assert settings == {"odom_frame": "any", "robot": "go2"} and "none for the namespace /dog10" in warning
    with pytest.raises(ConfigError, match="/dog1/attennkf, but none for the namespace /dog2"):
        settings_in(tmp_path, FLEET.splitlines()[1], "/dog2")


@pytest.mark.parametrize("section", ["attennkf", "/**/attennkf", "/*/*/attennkf", "/lab/**", "lab/dog1/attennkf"])
def test_a_section_for_one_robot_serves_live_and_offline(tmp_path, section):
    for namespace in ("/lab/dog1", None):
        assert settings_in(tmp_path, f"{section}: {{ros__parameters: {{robot: a1}}}}", namespace)[0] == {"robot": "a1"}


@pytest.mark.parametrize("leaf", ["attennkf", "**"])
def test_a_file_of_several_robots_is_ambiguous_offline(tmp_path, leaf):
    (tmp_path / "c.yaml").write_text("".join(f"/dog{n}/{leaf}: {{ros__parameters: {{mass: {n}}}}}\n" for n in (1, 2)))
    with pytest.raises(ConfigError, match=r"ambiguous.*/dog1/.*/dog2/"):
        gather_settings(tmp_path / "c.yaml", [])


@pytest.mark.parametrize(
    "name", ["robot_ip", "odom_frame_id", "base_frame", "scan_topic", "cmd_topic", "map", "costmap"]
)
def test_another_nodes_parameter_is_tolerated_only_in_a_shared_section(tmp_path, name):
    values = f"{{ros__parameters: {{{name}: {{x: 1}}, robot: a1, qos_overrides: {{/imu: 1}}}}}}"
    settings, warning = settings_in(tmp_path, f"/**: {values}")
    assert settings == {"robot": "a1"} and name in warning
    with pytest.raises(ConfigError, match=f"unknown parameter {name}"):
        settings_in(tmp_path, f"attennkf: {values}")


def test_a_slip_in_any_name_is_caught_in_a_shared_section(tmp_path):
    for name in (f.name for g in GROUPS for f in fields(g)):
        for typo in (name[1:], name + "s", name[1] + name[0] + name[2:], name.upper()):
            with pytest.raises(ConfigError, match=f"did you mean {name}"):
                settings_in(tmp_path, f"/**: {{ros__parameters: {{{typo}: 1}}}}")


def test_a_file_that_contains_itself_is_refused(tmp_path):
    with pytest.raises(ConfigError):
        settings_in(tmp_path, "a: &a {b: *a, c: *a}")


@given(
    st.sampled_from([f.name for g in GROUPS for f in fields(g)]),
    st.recursive(st.none() | st.booleans() | st.floats() | st.integers() | st.text(), st.lists),
)
def test_any_value_is_taken_or_refused_by_name(name, value):
    try:
        assert name in gather_settings(None, [f"{name}={yaml.safe_dump(value)}"])
    except ConfigError as error:
        assert name in str(error)
