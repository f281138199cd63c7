"""The networks of the study, and where their files go. The command line lists them without importing PyTorch."""

from pathlib import Path

ABLATIONS = {
    "attennc": "AttenNC",
    "uniform": "Uniform attention",
    "literal": "The paper's literal decoder",
    "fixed_query": "A fixed query, with no slip encoding",
    "no_hindsight": "No hindsight",
    "slip_level": "A sigmoid of each foot's speed as the only measure of slip",
    "end_to_end": "End to end, with no stages",
    "innkf": "InNKF",
}
SEEDS = (0, 1, 2)


def model_path(data: Path, name: str, seed: int) -> Path:
    return data / "study" / f"{name}-{seed}.onnx"
