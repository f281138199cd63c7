"""The filter that a compensator was trained on. It learnt that filter's errors, and may misjudge another's."""

from typing import Any

from attennkf_ros.config import Config

# Raise this with any change to what the filter or the features make of the same samples.
# test/networks/test_filter_revision.py notices such a change.
FILTER_REVISION = 4
# Geometry and calibration are left out: they describe the robot, and bring it nearer to what the filter assumes.
FILTER_SETTINGS = (
    *("gyro_noise", "accel_noise", "gyro_roughness", "accel_roughness"),
    *("gyro_bias_walk", "accel_bias_walk", "accel_bias_sigma"),
    *("kinematics_noise", "foot_noise", "foot_vertical_share", "touchdown_noise", "touchdown_time"),
    *("slip_gain", "expected_slip_gain", "slip_time", "contact_threshold"),
)
MATERIAL_RATIO = 1.5  # between a setting and its value in training, either way


def describe_filter(config: Config) -> dict[str, Any]:
    """What a model's file records."""
    return {"revision": FILTER_REVISION, "settings": {name: getattr(config, name) for name in FILTER_SETTINGS}}


def trained_settings(recorded: dict[str, Any], config: Config) -> dict[str, Any]:
    """The recorded values of the settings that `config` leaves at their defaults, where they differ from those."""
    return {
        name: then
        for name, then in recorded["settings"].items()
        if name in FILTER_SETTINGS and then != getattr(config, name) == getattr(Config, name)
    }


def filter_differences(recorded: dict[str, Any], config: Config) -> list[str]:
    """How the filter in use differs materially from a recorded one. Settings that only one has are ignored."""
    differences = []
    if recorded["revision"] != FILTER_REVISION:
        differences.append(f"on revision {recorded['revision']:d} of the filter, not {FILTER_REVISION}")
    changed = []
    for name, then in recorded["settings"].items():
        if name in FILTER_SETTINGS and max(then, now := getattr(config, name)) > MATERIAL_RATIO * min(then, now):
            changed.append(f"{name} {then:g} (now {now:g})")
    if changed:
        differences.append(f"with {', '.join(changed)}")
    return differences
