"""Proprioceptive odometry for the Unitree Go1: a contact-aided InEKF, corrected for slip by AttenNC."""

from attennkf_ros import dependencies  # noqa: F401 (first, since an old numba fails to import)
from attennkf_ros.config import Config
from attennkf_ros.errors import AttennkfError
from attennkf_ros.estimate import Estimate
from attennkf_ros.estimator import Estimator
from attennkf_ros.status import Status

__all__ = ["AttennkfError", "Config", "Estimate", "Estimator", "Status"]
