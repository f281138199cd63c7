"""AttenNC's inputs and layer sizes. A model's file records its own, so the defaults serve only new models."""

from dataclasses import dataclass

from attennkf_ros.core.compensator.features import LEG_MEANS, TRUNK_MEANS
from attennkf_ros.core.compensator.hypotheses import FOOT_KEYS, HINDSIGHT, TRUNK_KEYS

MAX_SIZE = 1024  # a damaged file must not exhaust the memory


@dataclass(frozen=True)
class Architecture:
    """No default input changes when the robot is turned about gravity, so none tells which way a gait slips.

    Nor does any show the ground's slope or the rate of climb, so the network cannot learn that floors are level.
    """

    # The history encoder reads these of each leg in turn, named without the leg's prefix, and then the trunk's.
    leg_inputs: tuple[str, ...] = (*(f"key_{name}" for name in FOOT_KEYS), *LEG_MEANS)
    trunk_inputs: tuple[str, ...] = (*(f"key_{name}" for name in TRUNK_KEYS), *TRUNK_MEANS)
    foot_latent: int = 32
    slip_latent: int = 32
    slip_channels: int = 16  # that are averaged over each of the slip encoder's time constants
    key_size: int = 11  # with a token's five physical values, one SIMD register
    error_latent: int = 32
    history: int = 56  # frames that attention looks back over

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if name.endswith("_inputs"):
                object.__setattr__(self, name, tuple(value))  # JSON gives lists
            elif not 1 <= value <= MAX_SIZE:
                raise ValueError(f"{name} must be from 1 to {MAX_SIZE}, not {value}")
        if self.history <= HINDSIGHT:
            raise ValueError(f"history must be over {HINDSIGHT}, not {self.history}")
