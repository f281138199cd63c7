"""AttenNC's inputs and layer sizes. A model's file records its own, so the defaults serve only new models."""

from dataclasses import dataclass

from attennkf_ros.core.compensator.hypotheses import FOOT_KEYS, TRUNK_KEYS

MAX_SIZE = 1024  # a damaged file must not exhaust the memory


@dataclass(frozen=True)
class Architecture:
    # The history encoder reads these of each leg in turn, named without the leg's prefix, and then the trunk's.
    # None changes when the robot or the world is turned about gravity, so it cannot learn which way a gait slips.
    leg_inputs: tuple[str, ...] = (*(f"key_{name}" for name in FOOT_KEYS), "trust", "trusted_velocity_z", "give_velocity_z")
    trunk_inputs: tuple[str, ...] = (
        *(f"key_{name}" for name in TRUNK_KEYS),
        *("acceleration_z", "velocity_update_z", "position_update_z"),
        *("log_accel_change", "log_gyro_change", "log_sample_period", "log_joint_period", "force_in_use"),
    )
    # Only the decoder of height and tilt reads these.
    ground_inputs: tuple[str, ...] = (
        *("climb_gap_fast", "climb_gap_slow", "offset_climb", "log_roughness", "plane_offset_sigma"),
        *("position_update_z", "older_update_z", "recent_update_z"),
        *(f"{name}_{axis}" for name in ("plane_offset", "accel_bias", "older_update") for axis in "xy"),
    )
    foot_latent: int = 32
    slip_latent: int = 32
    key_size: int = 10
    error_latent: int = 32
    history: int = 64  # frames that attention looks back over
    hindsight: int = 24  # frames after which the position is settled

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if name.endswith("_inputs"):
                object.__setattr__(self, name, tuple(value))  # JSON gives lists
            elif not 1 <= value <= MAX_SIZE:
                raise ValueError(f"{name} must be from 1 to {MAX_SIZE}, not {value}")
        if self.hindsight >= self.history:
            raise ValueError(f"hindsight must be less than history, not {self.hindsight}")
