"""What only the live node asks of the estimator: a mounting that arrives late, and the height for TF."""

import math

from attennkf_ros.config import Config
from attennkf_ros.core import output
from attennkf_ros.estimator import Estimator, new_states

MAX_CLIMB_M_S = 1.0  # of the height: on stairs, the feet that are down change level within one sample
_XYZW = slice(output.CORRECTED + output.XYZW, output.CORRECTED + output.XYZW + 4)


class LiveEstimator(Estimator):
    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self._feet_body = self._states["body"]["legs"]["foot_body"][0]

    def reset(self) -> None:
        super().reset()
        self._height_m = self._height_t = 0.0

    def remount(self, config: Config) -> None:
        """Start afresh with another IMU mounting. `row` and `out` stay the arrays that they were."""
        self.config, self._blank["params"] = config, new_states(config)["params"]
        self.reset()

    def height_m(self) -> float:
        """Of the base above the soles that are down. While none is, the last height."""
        config, (x, y, z, w) = self.config, self.out[_XYZW].tolist()
        up_x, up_y, up_z = 2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x * x + y * y)
        total = weights = 0.0
        for foot, contact in zip(self._feet_body.tolist(), self.out[output.CONTACTS].tolist(), strict=True):
            weight = max(contact - config.contact_threshold, 0.0)  # from zero, so that a step makes no jump
            if not self._height_m:  # the first estimate comes before contact is known
                weight = 1.0
            total, weights = total + weight * (up_x * foot[0] + up_y * foot[1] + up_z * foot[2]), weights + weight
        t = self.out.item(output.T)
        if weights > 0:
            imu_x, imu_y, imu_z = config.imu_position
            height_m = config.foot_radius - total / weights - (up_x * imu_x + up_y * imu_y + up_z * imu_z)
            step_m = MAX_CLIMB_M_S * abs(t - self._height_t) if self._height_m else math.inf
            self._height_m += min(max(height_m - self._height_m, -step_m), step_m)
        self._height_t = t
        return self._height_m
