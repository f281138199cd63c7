"""A reference's delay, mount and lever arm, found by matching the trunk's motion in it with that in the log.

The delay and the mount come from the angular rates (rate_matching.py), and the lever arm from how the trunk's sway
shakes the marker. Neither uses the distance walked, so the estimate's drift and slip do not bias them.
"""

from dataclasses import dataclass, field

import numpy as np
from scipy.spatial.transform import Rotation

from attennkf_ros.core.arrays import Array
from attennkf_ros.offline.reference.rate_matching import match_rates
from attennkf_ros.offline.trajectory import Trajectory, increments, remounted

SEARCH_S = 0.06  # a little more than the delay that the check of conventions leaves
MAX_PERIOD_S = 0.11  # a reference under 10 Hz misses the trunk's sway
STRETCH_S = 300.0  # of a longer log, only the stretch with the most rotation is used
SWAY_SPAN_S = 0.08  # a fifth of a trot's stride
NOISE_M = 0.001  # of motion capture
PRIOR_M = 0.3  # half a trunk
MIN_INSTANTS, ROUNDS = 10, 15  # for three unknowns; of reweighting
# Strict, since slip and joint delay also shake the estimate, and can pass for a lever arm.
MIN_SIGMAS, MAX_UNEXPLAINED = 5.0, 0.85


@dataclass(frozen=True)
class Alignment:
    delay_s: float = 0.0  # how late the reference's stamps are
    mount: Rotation = field(default_factory=Rotation.identity)  # takes the estimate's body axes to the marker's
    lever_arm_m: Array = field(default_factory=lambda: np.zeros(3))  # the marker in the estimate's body frame

    def applied_to(self, reference: Trajectory) -> Trajectory:
        """The motion of the estimate's body frame, on the log's clock."""
        return remounted(reference.earlier(self.delay_s), self.mount, self.lever_arm_m)

    def then(self, other: "Alignment") -> "Alignment":
        """The one alignment that does this and then the other."""
        lever_arm_m = other.mount.inv().apply(self.lever_arm_m) + other.lever_arm_m
        return Alignment(self.delay_s + other.delay_s, self.mount * other.mount, lever_arm_m)

    def __str__(self) -> str:
        rpy_deg = self.mount.inv().as_euler("xyz", degrees=True).round(1) + 0.0
        return (
            f"{1000 * self.delay_s:.1f} ms late, mounted at {(self.lever_arm_m.round(3) + 0.0).tolist()} m "
            f"with roll, pitch and yaw of {rpy_deg.tolist()} deg"
        )


def _lever_arm_m(reference: Trajectory, estimate: Trajectory) -> Array:
    """Zero along any axis that the walk does not show. Second differences keep the sway, and remove drift and scale."""
    t: Array = np.arange(estimate.t[0] + SWAY_SPAN_S, estimate.t[-1] - SWAY_SPAN_S, SWAY_SPAN_S)
    t = t[reference.covers(t - SWAY_SPAN_S, t + SWAY_SPAN_S)]
    if len(t) < MIN_INSTANTS:
        return np.zeros(3)

    def second_differences(trajectory: Trajectory) -> tuple[Array, Array]:
        """Of position and of rotation, in the body frame."""
        before, now, after = (trajectory.at(t + side * SWAY_SPAN_S) for side in (-1, 0, 1))
        to_body = now.rotation.inv()
        turned = sum((to_body * each.rotation).as_matrix() for each in (before, after)) - 2 * np.eye(3)
        return to_body.apply(before.position + after.position - 2 * now.position), turned

    (theirs_m, their_sway), (ours_m, our_sway) = second_differences(reference), second_differences(estimate)
    excess_m, theirs, ours = (theirs_m - ours_m).ravel(), their_sway.reshape(-1, 3), our_sway.reshape(-1, 3)
    lever_arm_m, prior = np.zeros(3), np.eye(3) * (NOISE_M / PRIOR_M) ** 2
    # Noise in the regressor would pull the result towards zero, so the gyro's sway is an instrumental variable.
    for _ in range(ROUNDS):
        residual_m = excess_m - theirs @ lever_arm_m
        weighted = ours.T / np.hypot(1, residual_m / NOISE_M)  # soft L1
        solver = np.linalg.solve(weighted @ theirs + prior, weighted)
        lever_arm_m = solver @ excess_m
    if np.abs(residual_m).mean() > MAX_UNEXPLAINED * np.abs(excess_m).mean():
        return np.zeros(3)  # the difference is the estimate's own error
    sigma_m = np.linalg.norm(solver * residual_m, axis=1)
    return np.where(np.abs(lever_arm_m) > MIN_SIGMAS * sigma_m, lever_arm_m, 0.0)


def _busiest_stretch(reference: Trajectory, estimate: Trajectory) -> tuple[float, float]:
    start, stop = max(reference.t[0], estimate.t[0]), min(reference.t[-1], estimate.t[-1])
    if stop - start <= STRETCH_S:
        return start, stop
    t = np.arange(start, stop)
    rates = np.linalg.norm(increments(estimate, t, SWAY_SPAN_S)[0], axis=1) * reference.covers(t, t + 1)
    start = t[np.convolve(rates, np.ones(int(STRETCH_S)), "valid").argmax()]
    return start, start + STRETCH_S


def align(reference: Trajectory, estimate: Trajectory) -> Alignment:
    """For a reference that is in metres and within SEARCH_S of the log's clock, as `check_reference` leaves it."""
    start, stop = _busiest_stretch(reference, estimate)
    reference, estimate = (each.between(start - 1, stop + 1) for each in (reference, estimate))
    match = match_rates(reference, estimate, SEARCH_S)
    index = int(np.where(np.abs(match.delay_s) <= SEARCH_S, match.residual, np.inf).argmin())
    if not np.isfinite(match.residual[index]):
        return Alignment()
    turned = Alignment(match.refined_delay_s(index), match.mount(index))
    return Alignment(turned.delay_s, turned.mount, _lever_arm_m(turned.applied_to(reference), estimate))
