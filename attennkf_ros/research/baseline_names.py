"""The baselines by name. The command line lists them without importing any."""

BASELINES = {
    "sr": "SR",
    "sr_rolling": "SR with rolling feet",
    "lc": "LC",
    "linear_kf": "Linear Kalman filter",
    "gtsam": "GTSAM",
}
