"""Every output of a stored walk stays as it was recorded. After a change that is meant, record it again."""

import numpy as np
from golden import RELEASED, departures, summary

from attennkf_ros import Estimator
from attennkf_ros.core import output, sample
from attennkf_ros.offline.logs.log import Log
from attennkf_ros.sim import faults

TOLERANCE = 0.01  # the networks' float32 sums differ between processors


def summaries(name, rows, **settings):
    """With an outside pose that is /odom itself, turned, stretched and shifted."""
    estimator, parts = Estimator(**settings), []
    for piece in np.array_split(rows, 25):
        parts.append(estimator.run(piece))
        if len(parts[-1]):
            x, y, z = estimator.estimate.position
            estimator.add_pose(estimator.estimate.t, (3 - 1.05 * y, 1.05 * x, z + 1), None, 0.03**2 * np.eye(3))
    out = np.concatenate(parts)
    return {
        f"{name}: {column}": summary(out[:, column])
        for column in range(output.FLAGS, output.WIDTH)
        if out[:, column].any()
    }


def test_the_outputs_are_those_that_were_recorded(pytestconfig):
    rows = Log(RELEASED / "log.csv").load()
    awkward = sample.without(faults.through(faults.Link(burst_s=0.02), faults.gyro_biased(0.01, rows)), "tau", "force")
    settings = {"imu_position": (0.03, -0.02, 0.01), "joint_delay": 0.004, "stride_scale": 1.04, "level_floor": True}
    found = summaries("clean", rows) | summaries("awkward", awkward, **settings)
    assert not departures("outputs", found, TOLERANCE, pytestconfig.getoption("--record-golden"), least=1e-9), (
        "if this change is meant, delete test/fixtures/golden/outputs.json and run this with --record-golden"
    )
