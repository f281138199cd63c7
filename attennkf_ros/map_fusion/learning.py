"""Which of the constants that an outside pose has taught the slow-error filter are safe to apply, and to save."""

import math
from collections import deque
from typing import Any

import numpy as np

from attennkf_ros.config import Config
from attennkf_ros.core.arrays import Floats
from attennkf_ros.core.slow import kalman
from attennkf_ros.core.slow.errors import SlowErrors, significance
from attennkf_ros.core.slow.kalman import GYRO_SCALE, SOURCE_DRIFT, SOURCE_SCALE, STRIDE, YAW_BIAS
from attennkf_ros.map_fusion.track import SOURCE_SIGMAS

# Recorded robots are within 4 % of their geometry, and their gyros within 2 %. More is likelier the source's fault.
MAX_STRIDE_ERROR = 0.045
MAX_GYRO_ERROR = 0.06
MAX_BIAS_RAD_S = 0.05  # that the setting may have
PROBATION_S = 10  # a source may have been wrong for this long before it shows
TAUGHT = [STRIDE, GYRO_SCALE, YAW_BIAS, *SOURCE_SIGMAS]


class Lessons:
    def __init__(self, errors: SlowErrors, config: Config) -> None:
        self._errors, self._config = errors, config
        self._earlier: deque[tuple[int, Floats, Floats]] = deque(maxlen=PROBATION_S + 1)  # the filter at each second

    def remember(self, t: float) -> None:
        aided = self._errors.aided
        last = self._earlier[-1][0] if self._earlier else int(t) - 1
        self._earlier.extend([(int(t), aided.x.copy(), aided.P.copy())] * min(abs(int(t) - last), PROBATION_S // 3))

    def clear(self) -> None:
        self._earlier.clear()

    def retract(self) -> None:
        """The source has proved wrong, so take back its last seconds."""
        if self._earlier:
            (_, x, P), aided = self._earlier[0], self._errors.aided
            taught = [k for k in TAUGHT if k != YAW_BIAS or not self._is_superseded(P)]
            aided.P[taught] = aided.P[:, taught] = 0.0
            aided.x[taught], aided.P[np.ix_(taught, taught)] = x[taught], P[np.ix_(taught, taught)]
            if YAW_BIAS not in taught:
                kalman.forget(aided, YAW_BIAS, self._errors.own.x[YAW_BIAS], self._errors.own.P[YAW_BIAS, YAW_BIAS])
            self._earlier = deque([self._earlier[0]] * len(self._earlier), PROBATION_S + 1)

    def _is_superseded(self, P: Floats) -> bool:
        """Whether the feet have since measured the bias better."""
        return bool(self._errors.own.P[YAW_BIAS, YAW_BIAS] < P[YAW_BIAS, YAW_BIAS])

    def _is_plausible(self, x: Floats, P: Floats) -> bool:
        """A setting that was wrong may be undone, however far off it was."""
        setting, (stride, sigma) = self._config.stride_scale, _if_sound(x, P, STRIDE, SOURCE_SCALE)
        implied = setting * (1 + stride + math.copysign(sigma, stride))
        is_usual = min(setting, 1 - MAX_STRIDE_ERROR) <= implied <= max(setting, 1 + MAX_STRIDE_ERROR)
        return bool(
            (is_usual or not significance(x[STRIDE], P[STRIDE, STRIDE])) and abs(x[GYRO_SCALE]) < MAX_GYRO_ERROR
        )

    @property
    def implausible(self) -> bool:
        return not self._is_plausible(self._errors.aided.x, self._errors.aided.P)

    def corrections(self, proven: bool, unmirrored: bool) -> Floats:
        """To the stride's scale, the gyro's scale and the yaw bias. `proven` leaves out the last seconds."""
        x, P = self._earlier[0][1:] if proven and self._earlier else (self._errors.aided.x, self._errors.aided.P)
        if len(self._earlier) <= PROBATION_S * proven or not self._is_plausible(x, P):
            return np.zeros(3)
        # A drift of the source that is not significant is taken for none.
        sound = 1 - significance(x[SOURCE_DRIFT], P[SOURCE_DRIFT, SOURCE_DRIFT])
        of_gyro = (x[k] + sound * (_if_sound(x, P, k, SOURCE_DRIFT)[0] - x[k]) for k in (GYRO_SCALE, YAW_BIAS))
        found = np.array([_if_sound(x, P, STRIDE, SOURCE_SCALE)[0], *of_gyro])
        usual = (0.0, 0.0, self._errors.bias_rad_s)
        shares = [significance(x[STRIDE + k] - usual[k], P[STRIDE + k, STRIDE + k]) for k in range(3)]
        if abs(self._config.stride_scale * (1 + found[0]) - 1) < abs(self._config.stride_scale - 1):
            # It undoes a setting, which a source's own error would hardly do by chance.
            shares[0] = significance(found[0], _if_sound(x, P, STRIDE, SOURCE_SCALE)[1] ** 2)
        # In a mirror, a gentle curve passes for an error of the gyro.
        return (found - usual) * shares * (1, unmirrored, unmirrored and not self._is_superseded(P))

    def settings(self, config: Config, unmirrored: bool) -> dict[str, Any]:
        """The settings that would change, going by every pose so far."""
        stride, gyro_scale, bias_rad_s = map(float, self.corrections(False, unmirrored))
        found: dict[str, Any] = {}
        if stride:
            found["stride_scale"] = round(config.stride_scale * (1 + stride), 4)
        if gyro_scale:
            found["gyro_scale"] = [round(old * (1 + gyro_scale), 5) for old in config.gyro_scale]
        if bias_rad_s and abs(whole_rad_s := float(self._errors.bias_rad_s) + bias_rad_s) < MAX_BIAS_RAD_S:
            found["gyro_yaw_bias"] = round(whole_rad_s, 5)
        return found


def _if_sound(x: Floats, P: Floats, constant: int, of_source: int) -> tuple[float, float]:
    """A constant and its sigma, given that the source lacks the error which looks the same."""
    gain = P[constant, of_source] / (P[of_source, of_source] or 1.0)
    return x[constant] - gain * x[of_source], math.sqrt(max(P[constant, constant] - gain * P[constant, of_source], 0.0))
