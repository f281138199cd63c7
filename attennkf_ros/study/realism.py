"""Whether a recorded robot is as awkward for the filter as the simulated ones are."""

import numpy as np

from attennkf_ros.config import Config
from attennkf_ros.core.compensator.features import FEATURES
from attennkf_ros.core.compiler.jit import Array
from attennkf_ros.core.maths.kinematics import LEGS
from attennkf_ros.tools.trace import trace

MOVING_M_S = 0.2
QUANTITIES = {
    **{f"{name} {axis}": [f"{name}_update_{axis}"] for name in ("velocity", "position") for axis in "xyz"},
    **{f"stance foot velocity {axis}": [f"{leg}_velocity_{axis}" for leg in LEGS] for axis in "xyz"},
}


def _sizes(rows: Array, config: Config) -> list[float]:
    frames = trace(rows, config).frames
    frames = frames[np.hypot(*(frames[:, FEATURES.index(f"velocity_{axis}")] for axis in "xy")) > MOVING_M_S]
    columns = ([FEATURES.index(name) for name in names] for names in QUANTITIES.values())
    return [float(np.sqrt(np.square(frames[:, chosen]).mean())) if len(frames) else np.nan for chosen in columns]


def realism(recorded: Array, simulated: list[Array], config: Config) -> dict[str, Array]:
    """RMS of each filter update and stance-foot velocity: recorded, then the simulated 1st, 50th and 99th centile."""
    spread = np.nanpercentile([_sizes(rows, config) for rows in simulated], [1, 50, 99], axis=0)
    return dict(zip(QUANTITIES, np.vstack([_sizes(recorded, config), spread]).T, strict=True))
