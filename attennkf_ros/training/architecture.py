"""AttenNC's inputs and layer sizes. A model's file records its own, so the defaults serve only new models."""

from dataclasses import dataclass

from attennkf_ros.core.compensator.hypotheses import FOOT_KEYS, TRUNK_KEYS

MAX_SIZE = 1024  # a damaged file must not exhaust the memory


@dataclass(frozen=True)
class Architecture:
    """No default input changes when the robot is turned about gravity, so none tells which way a gait slips."""

    # The history encoder reads these of each leg in turn, named without the leg's prefix, and then the trunk's.
    leg_inputs: tuple[str, ...] = (
        *(f"key_{name}" for name in FOOT_KEYS),
        *("trust", "trusted_velocity_z", "give_velocity_z"),
    )
    trunk_inputs: tuple[str, ...] = (
        *(f"key_{name}" for name in TRUNK_KEYS),
        *("acceleration_z", "velocity_update_z", "position_update_z"),
        *("log_accel_change", "log_gyro_change", "log_sample_period", "log_joint_period", "force_in_use"),
    )
    # The decoder also reads these. It sees neither the slope nor the climb, so it cannot learn to shorten one.
    decoder_inputs: tuple[str, ...] = (
        *("climb_gap_fast", "climb_gap_slow", "log_roughness"),
        *("position_update_z", "older_update_z", "recent_update_z"),
    )
    foot_latent: int = 32
    slip_latent: int = 32
    key_size: int = 11  # with a token's five physical values, one SIMD register
    error_latent: int = 32
    history: int = 56  # frames that attention looks back over
    hindsight: int = 24  # frames after which the position is settled

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if name.endswith("_inputs"):
                object.__setattr__(self, name, tuple(value))  # JSON gives lists
            elif not 1 <= value <= MAX_SIZE:
                raise ValueError(f"{name} must be from 1 to {MAX_SIZE}, not {value}")
        if self.hindsight >= self.history:
            raise ValueError(f"hindsight must be less than history, not {self.hindsight}")
