from dataclasses import fields
from pathlib import Path

import onnx
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from attennkf_ros import Config, Estimator
from attennkf_ros.compensator.runtime import shipped
from attennkf_ros.config import GROUPS, make_configs
from attennkf_ros.config_file import gather_settings, read_settings, settings_text
from attennkf_ros.errors import ConfigError, ModelError

ROOT = Path(__file__).parents[1]


def test_the_shipped_yaml_shows_the_defaults():
    assert (ROOT / "config/go1.yaml").read_text() == settings_text({})


def test_every_setting_survives_writing_and_reading(tmp_path):
    values = {name: value for group in make_configs({"gyro_bias_walk": 1e-6}) for name, value in vars(group).items()}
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
        ("robot: spot", "one of go1, a1, go2, aliengo"),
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


@given(
    st.sampled_from([f.name for g in GROUPS for f in fields(g)]),
    st.recursive(st.none() | st.booleans() | st.floats() | st.integers() | st.text(), st.lists),
)
def test_any_value_is_taken_or_refused_by_name(name, value):
    try:
        assert name in gather_settings(None, [f"{name}={yaml.safe_dump(value)}"])
    except ConfigError as error:
        assert name in str(error)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"format_version": 1', '"format_version": 2', "format_version"),
        ('"rate_hz": 50', '"rate_hz": 25', "rate_hz"),
        ("body_up_x", "height", "features"),
        ('"gate": "U', '"gate": "A', "damaged"),
        ('"go1"', '"a1"', "trained for a1"),
    ],
)
def test_a_model_that_does_not_fit_is_refused_by_name(tmp_path, old, new, cause):
    model = onnx.load(shipped("models", "attennc.onnx"))
    model.metadata_props[0].value = model.metadata_props[0].value.replace(old, new)
    onnx.save(model, tmp_path / "m.onnx")
    with pytest.raises(ModelError, match=cause):
        Estimator(compensator_model=str(tmp_path / "m.onnx"))
