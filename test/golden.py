"""Summaries of a run that are kept in fixtures/golden, and compared with a tolerance because CPUs differ."""

import json
from pathlib import Path

import numpy as np

FIXTURES = Path(__file__).parent / "fixtures"
RELEASED = FIXTURES / "ea8b3a0"
RELEASED_2 = FIXTURES / "8896473"
RELEASED_3 = FIXTURES / "0436cf3"


def summary(values):
    """The mean, the spread, and the size of the changes from row to row."""
    values = np.asarray(values, float)
    return [values.mean(), values.std(), np.abs(np.diff(values, axis=0)).mean()]


def departures(name, summaries, tolerance, record, least=1e-6):
    """The recorded keys that have gone, or moved by more than `tolerance` of their size and more than `least`.

    With `record`, an absent file is written. One that exists is never replaced.
    """
    path = FIXTURES / "golden" / f"{name}.json"
    if record and not path.exists():
        lines = (f'"{key}": [{", ".join(f"{x:.7g}" for x in values)}]' for key, values in summaries.items())
        path.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    assert path.exists(), f"{path.name} is not recorded; run this test with --record-golden"
    return [
        key
        for key, (mean, spread, change) in json.loads(path.read_text()).items()
        if key not in summaries
        or not np.allclose(summaries[key], (mean, spread, change), tolerance, tolerance * np.r_[spread, 0, 0] + least)
    ]
