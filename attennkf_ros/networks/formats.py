"""The format of a model's metadata, and the migration that brings an older file's up to date on reading."""

from pathlib import Path
from typing import Any

from attennkf_ros.errors import ModelError

FORMAT_VERSION = 4
Metadata = dict[str, Any]

# What format 1 left unsaid, as it was in the release that wrote it (commit ea8b3a0). These never change.
_FORMAT_1_SIZES = {
    "filter_latent": 64,
    "leg_latent": 24,
    "fused": 64,
    "error_latent": 32,
    "decoder": 48,
    "history": 16,
    "heads": 2,
}
_FORMAT_1_FILTER_SETTINGS = {
    "gyro_noise": 4e-4,
    "accel_noise": 0.11,
    "gyro_roughness": 0.193,
    "accel_roughness": 0.19,
    "gyro_bias_walk": 1e-5,
    "accel_bias_walk": 1e-3,
    "accel_bias_sigma": 0.1,
    "kinematics_noise": 0.00162,
    "foot_noise": 0.00502,
    "foot_vertical_share": 0.789,
    "touchdown_noise": 0.0122,
    "touchdown_time": 0.286,
    "slip_gain": 0.155,
    "expected_slip_gain": 0.0,
    "slip_time": 0.00483,
    "slip_speed": 0.447,
    "slip_noise": 0.118,
    "contact_threshold": 0.386,
}


def _from_format_1(old: Metadata) -> Metadata:
    new = {**old, "format_version": 2}
    if old.get("kind") != "compensator":
        return new
    names, variant = old["features"], new.pop("variant")
    first_slip = names.index("FR_slip_level")
    slip = [name.removeprefix("FR_") for name in names[first_slip:] if name.startswith("FR_")]
    posture = ["contact", "position_x", "position_y", "position_z"]
    architecture = {
        **_FORMAT_1_SIZES,
        "filter_inputs": names[:first_slip],
        "leg_inputs": (slip[:1] if variant == "slip_level" else slip[1:]) + posture,
        "trunk_inputs": [
            f"{name}_{axis}" for name in ("velocity", "acceleration", "velocity_update") for axis in "xyz"
        ],
    }
    if variant in ("attennc", "end_to_end", "slip_level"):  # these differ only in their training or their inputs
        new |= {"network": "AttenNC", "architecture": architecture}
    else:
        new |= {"network": variant, "architecture": {}}
    return new | {"filter": {"revision": 1, "settings": dict(_FORMAT_1_FILTER_SETTINGS)}}


def up_to_date(metadata: Metadata, path: Path) -> Metadata:
    """The metadata as today's format has it."""
    if metadata.get("format_version") == 1:
        try:
            metadata = _from_format_1(metadata)
        except (AttributeError, KeyError, TypeError, ValueError):
            raise ModelError(f"{path} is damaged: its features or its variant cannot be read") from None
    if metadata.get("format_version") == 2:  # a compensator keeps its `gate`, by which it is run as it was
        metadata = metadata | {"format_version": 3} | ({"gate": metadata.get("gate")} if "robot" in metadata else {})
    if metadata.get("format_version") == 3:  # a compensator's graph runs as it is, but its weights fit no class
        metadata = {key: value for key, value in metadata.items() if key != "weights"} | {"format_version": 4}
    if metadata.get("format_version") != FORMAT_VERSION:
        raise ModelError(
            f"{path} has format_version {metadata.get('format_version')!r}, and this release reads 1 to "
            f"{FORMAT_VERSION}; update attennkf_ros"
        )
    return metadata
