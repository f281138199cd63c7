"""Relative errors of an estimate against a reference.

A segment starts every 0.1 s and ends when the reference has travelled its length. The estimate is
aligned in position and yaw at the start, and the error is taken at the end. One that touches a hole in the
reference is left out.
"""

from dataclasses import replace

import numpy as np
from scipy.integrate import cumulative_trapezoid
from scipy.optimize import minimize
from scipy.spatial.transform import Rotation

from attennkf_ros.core.arrays import Array
from attennkf_ros.errors import LogError
from attennkf_ros.offline.trajectory import Trajectory, composed, remounted, turned

SEGMENT_M = 2.0  # short enough for a walk in a motion capture room
GRID_S = 0.1  # between the poses that are compared
MARKER_LIMITS = 0.052, 0.1, 0.1  # yaw (3 degrees), x and y (m): how well a marker is placed by eye
CHI2_95_3D = 7.815  # the 95th percentile of chi-squared with three degrees of freedom
VELOCITY_SPAN_S = 0.08  # motion capture is too noisy to differentiate over less
REFERENCE_NOISE_M_S = 0.003  # a third of the least velocity sigma that is published


def _on_grid(reference: Trajectory, estimate: Trajectory) -> tuple[Trajectory, Trajectory]:
    start, stop = max(reference.t[0], estimate.t[0]), min(reference.t[-1], estimate.t[-1])
    if stop - start < 1:
        raise LogError(
            f"the reference ({reference.t[0]:.1f} to {reference.t[-1]:.1f} s) and the log "
            f"({estimate.t[0]:.1f} to {estimate.t[-1]:.1f} s) do not overlap; they need one clock"
        )
    t = np.arange(start, stop - 1e-6, GRID_S)
    return reference.at(t), estimate.at(t)


def distance_along(trajectory: Trajectory) -> Array:
    return np.r_[0, np.linalg.norm(np.diff(trajectory.position, axis=0), axis=1).cumsum()]


def _position_errors(
    reference: Trajectory, estimate: Trajectory, gap_xyzw: Array, segment_m: float
) -> tuple[Array, Array, Array, Array]:
    """Each segment's first and last index, the yaw that aligns it, and its error. `gap_xyzw` turns the estimate's
    orientation into the reference's."""
    travelled = distance_along(reference)
    ends = np.searchsorted(travelled, travelled + segment_m)
    i = np.flatnonzero(ends < len(ends))
    if not len(i):
        raise LogError(f"the reference travels {travelled[-1]:.2f} m, less than one {segment_m:g} m segment")
    i = i[~reference.has_hole(reference.t[i], reference.t[ends[i]])]
    if not len(i):
        raise LogError(f"the reference has no {segment_m:g} m segment without a hole or a held pose")
    j, yaw = ends[i], 2 * np.arctan2(gap_xyzw[i, 2], gap_xyzw[i, 3])
    moved = turned(estimate.position[j] - estimate.position[i], yaw)
    return i, j, yaw, moved - (reference.position[j] - reference.position[i])


def segments(reference: Trajectory, estimate: Trajectory, segment_m: float) -> tuple[Array, Array, Array, Array]:
    """Each segment's start and end (s), position error (m) and rotation error (rad)."""
    reference, estimate = _on_grid(reference, estimate)
    gap = composed(reference.rotation, estimate.rotation.inv())
    i, j, yaw, errors_m = _position_errors(reference, estimate, gap.as_quat(), segment_m)
    angle = composed(gap[j], Rotation.from_rotvec(np.outer(-yaw, [0, 0, 1]))).magnitude()
    return reference.t[i], reference.t[j], errors_m, angle


def segment_errors(reference: Trajectory, estimate: Trajectory, segment_m: float) -> tuple[Array, Array]:
    """Each segment's position error (m) and rotation error (rad)."""
    return segments(reference, estimate, segment_m)[2:]


def position_error(reference: Trajectory, estimate: Trajectory, segment_m: float) -> float:
    return float(np.linalg.norm(segment_errors(reference, estimate, segment_m)[0], axis=1).mean())


def velocity_errors(reference: Trajectory, estimate: Trajectory) -> Array:
    """In the base frame, at each of the estimate's stamps."""
    return estimate.velocity_body - reference.at(estimate.t).velocity_body


def differentiated(reference: Trajectory) -> Trajectory:
    """With a velocity to judge instants by: from differences over the shortest span that its own noise allows.

    Over a longer span the trunk's bounce is smoothed away, and would count as the estimate's error.
    """
    # A fourth difference leaves next to nothing of a walk, and 70 times the variance of white noise.
    noise_m = np.sqrt(np.square(np.diff(reference.position, 4, axis=0)).mean() / 70) if len(reference.t) > 4 else 0.0
    period_s = reference.period_s
    return reference.smoothed(
        min(max(np.sqrt(2) * noise_m / REFERENCE_NOISE_M_S, 2 * period_s), max(VELOCITY_SPAN_S, 2 * period_s))
    )


def smoothed_velocity_error(reference: Trajectory, estimate: Trajectory) -> float:
    """The mean error in the base frame, m/s, with both velocities averaged over VELOCITY_SPAN_S."""
    summed = cumulative_trapezoid(estimate.velocity_world, estimate.t, axis=0, initial=0)
    errors = velocity_errors(
        reference.smoothed(VELOCITY_SPAN_S), replace(estimate, position=summed).smoothed(VELOCITY_SPAN_S)
    )
    known = reference.covers(estimate.t - VELOCITY_SPAN_S / 2, estimate.t + VELOCITY_SPAN_S / 2)
    return float(np.linalg.norm(errors[known], axis=1).mean()) if known.any() else np.nan


def share_within_95(errors: Array, covariances: Array) -> float:
    squared = np.einsum("ni,ni->n", errors, np.linalg.solve(covariances, errors[..., None])[..., 0])
    return float((squared < CHI2_95_3D).mean())


def absolute_errors(reference: Trajectory, estimate: Trajectory) -> Array:
    """Distances, m, after the rigid motion that best lays the whole estimate on the reference."""
    reference, estimate = _on_grid(reference, estimate)
    known = ~reference.has_hole(reference.t, reference.t)
    theirs, ours = (each.position[known] - each.position[known].mean(axis=0) for each in (reference, estimate))
    # Kabsch's solution. SciPy's warns on a straight walk, where the turn is open but the distances are not.
    left, _, right = np.linalg.svd(ours.T @ theirs)
    left[:, 2] *= np.linalg.det(left @ right)
    return np.linalg.norm(ours @ left @ right - theirs, axis=1)


def _statistics(pattern: str, errors: Array) -> dict[str, float]:
    values = {"mean": errors.mean(), "rmse": np.sqrt(np.mean(errors**2)), "std": errors.std(), "max": errors.max()}
    return {pattern.format(name): float(value) for name, value in values.items()}


def summarise(reference: Trajectory, estimate: Trajectory, segment_m: float) -> dict[str, float]:
    position, angle = segment_errors(reference, estimate, segment_m)
    velocity = velocity_errors(reference, estimate)[reference.covers(estimate.t, estimate.t)]
    absolute = absolute_errors(reference, estimate)
    if not len(velocity):
        raise LogError("the log has a gap wherever the reference has poses")
    reference, estimate = _on_grid(reference, estimate)
    known = ~reference.has_hole(reference.t, reference.t)
    # Unwrapped after the holes are dropped, since the robot may turn any amount within one.
    yaw_gap, t = np.unwrap((estimate.yaw - reference.yaw)[known]), reference.t[known]
    climb, estimated_climb = (np.diff(each.position[known, 2][[0, -1]])[0] for each in (reference, estimate))
    return {
        "re_pos_m": float(np.linalg.norm(position, axis=1).mean()),
        "re_vertical_m": float(np.abs(position[:, 2]).mean()),
        "re_vel_m_s": float(np.linalg.norm(velocity, axis=1).mean()),
        "re_rot_deg": float(np.degrees(angle.mean())),
        "yaw_drift_deg_min": float(np.degrees(abs(yaw_gap[-1] - yaw_gap[0])) * 60 / np.ptp(t)),
        "height_error_m": float(estimated_climb - climb),
        "climb_m": float(climb),
        "distance_m": float(distance_along(reference)[-1]),
        **_statistics("ate_{}_m", absolute),
        **_statistics("drift_{}_percent", 100 * np.linalg.norm(position, axis=1) / segment_m),
    }


def fit_marker(reference: Trajectory, estimate: Trajectory, segment_m: float) -> Trajectory:
    """The reference, with the marker's yaw and its x and y chosen to give this estimate its least RE_pos."""
    theirs, ours = _on_grid(reference, estimate)
    axes = theirs.rotation.as_matrix()[:, :, :2]
    # A quaternion is linear in the cosine and sine of half the marker's yaw, so no rotation is composed in the search.
    unturned, half_turned = (
        composed(theirs.rotation, Rotation.from_quat(xyzw), ours.rotation.inv()).as_quat()
        for xyzw in ((0, 0, 0, 1), (0, 0, 1, 0))
    )

    def error_m(mount: Array) -> float:
        yaw, x, y = mount
        offset = np.cos(yaw) * x - np.sin(yaw) * y, np.sin(yaw) * x + np.cos(yaw) * y
        base = replace(theirs, position=theirs.position - axes[..., 0] * offset[0] - axes[..., 1] * offset[1])
        gap_xyzw = np.cos(yaw / 2) * unturned + np.sin(yaw / 2) * half_turned
        return float(np.linalg.norm(_position_errors(base, ours, gap_xyzw, segment_m)[3], axis=1).mean())

    yaw, x, y = minimize(error_m, np.zeros(3), method="Powell", bounds=[(-most, most) for most in MARKER_LIMITS]).x
    return remounted(reference, Rotation.from_rotvec([0, 0, yaw]), np.array([x, y, 0]))
