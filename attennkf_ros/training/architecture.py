"""AttenNC's inputs and layer sizes. A model's file records its own, so the defaults serve only new models."""

from dataclasses import dataclass

from attennkf_ros.core.compensator.features import FILTER_FEATURES, SLIP_NAMES

POSTURE = ("contact", "position_x", "position_y", "position_z")
MAX_SIZE = 1024  # a damaged file must not exhaust the memory


@dataclass(frozen=True)
class Architecture:
    filter_inputs: tuple[str, ...] = tuple(FILTER_FEATURES)  # what the filter encoder reads
    # The slip encoder reads these of each leg in turn, named without the leg's prefix, and then these of the trunk.
    leg_inputs: tuple[str, ...] = (*(name for name in SLIP_NAMES if name != "slip_level"), *POSTURE)
    trunk_inputs: tuple[str, ...] = tuple(
        f"{name}_{axis}" for name in ("velocity", "acceleration", "velocity_update") for axis in "xyz"
    )
    filter_latent: int = 64
    leg_latent: int = 24
    fused: int = 64
    error_latent: int = 32
    decoder: int = 48
    history: int = 16  # frames that attention looks back over
    heads: int = 2

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if name.endswith("_inputs"):
                object.__setattr__(self, name, tuple(value))  # JSON gives lists
            elif not 1 <= value <= MAX_SIZE:
                raise ValueError(f"{name} must be from 1 to {MAX_SIZE}, not {value}")
