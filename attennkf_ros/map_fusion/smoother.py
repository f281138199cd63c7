"""The path in the map with hindsight: the slow-error filter run again over the poses that it used, and then backwards.

The backward pass is Rauch, Tung and Striebel's.
"""

import numpy as np
from scipy.spatial.transform import Rotation

from attennkf_ros.core import output
from attennkf_ros.core.arrays import Floats
from attennkf_ros.core.compiler.jit import entry
from attennkf_ros.core.compiler.records import blank
from attennkf_ros.core.slow import history, kalman
from attennkf_ros.core.slow.kalman import MOVING, SIZE, Belief
from attennkf_ros.map_fusion.track import IN_MAP, WANDERING, Track, Used, disown

PERIOD_S = 0.2  # between the instants that are smoothed where there are no poses: a tenth of a corner


@entry
def _predict(belief: Belief, before: Floats, after: Floats) -> None:
    kalman.predict(belief, before, after)


def _instants(
    used: list[Used], last: Floats, t: Floats, position: Floats, yaw: Floats
) -> list[tuple[Floats, Used | None]]:
    """/odom at each pose, and at regular instants where there is none."""
    known = np.array([*(each.pose.odom for each in used), last])
    times = np.maximum.accumulate(known[:, history.T])
    grid = np.r_[np.arange(times[0], t[-1], PERIOD_S), t[-1]]
    grid = grid[
        (np.searchsorted(times[:-1], grid - PERIOD_S) == np.searchsorted(times[:-1], grid, "right")) | (grid == t[-1])
    ]
    rows = np.column_stack([np.interp(grid, times, column) for column in known.T])
    yaw = yaw + 2 * np.pi * np.round((known[0, history.YAW] - np.interp(times[0], t, yaw)) / (2 * np.pi))
    rows[:, : history.UP] = np.column_stack([grid, *(np.interp(grid, t, column) for column in (*position.T, yaw))])
    instants = [*zip(times, known, used, strict=False), *((at, row, None) for at, row in zip(grid, rows, strict=True))]
    return [(row, each) for _, row, each in sorted(instants, key=lambda instant: instant[0])]


def _smoothed_states(instants: list[tuple[Floats, Used | None]], prior: Belief) -> Floats:
    belief, before, track, filtered, steps = blank(Belief), instants[0][0], None, [], []
    disown(belief, prior)
    belief.x[kalman.MAP_Z] = before[history.POSITION + 2]
    for odom, each in instants:
        P, F = belief.P.copy(), np.eye(SIZE)
        _predict(belief, before, odom)
        F[:MOVING] += belief.jacobian
        if each and (each.begins_track or not track):
            track, F[IN_MAP], F[WANDERING] = Track(belief, each.pose, odom), 0.0, 0.0
        elif each and track:
            F *= track.prepare(each.pose)[:, None]
        gain = np.linalg.solve(belief.P + 1e-12 * np.eye(SIZE), F @ P).T  # some states are certain
        steps.append((gain.astype("f4"), belief.x.copy()))
        if each and track and not each.begins_track:
            track.correct(each.pose, odom)
        filtered.append(belief.x.copy())
        before = odom
    for k in reversed(range(1, len(instants))):
        filtered[k - 1] += steps[k][0] @ (filtered[k] - steps[k][1])
    return np.array(filtered)[:, IN_MAP]


def smoothed(used: list[Used], prior: Belief, last: Floats, rows: Floats) -> Floats:
    """`t x y z qx qy qz qw` for each of the estimates from the first pose on. `last` is /odom at the end."""
    rows = rows[rows[:, output.T] >= used[0].pose.odom[history.T]]
    t, position = np.maximum.accumulate(rows[:, output.T]), rows[:, output.CORRECTED :][:, :3]
    rotation = Rotation.from_quat(rows[:, output.CORRECTED + output.XYZW :][:, :4])
    nose = rotation.apply([1, 0, 0])
    instants = _instants(used, last, t, position, np.unwrap(np.arctan2(nose[:, 1], nose[:, 0])))
    states, odom = _smoothed_states(instants, prior), np.array([row for row, _ in instants])
    times = np.maximum.accumulate(odom[:, history.T])

    # Each estimate is carried along /odom from the instant before it and from the one after, and the two are blended.
    first = np.clip(np.searchsorted(times, t, "right") - 1, 0, len(times) - 2)
    begins = np.array([bool(each and each.begins_track) for _, each in instants])
    share = np.clip((t - times[first]) / np.maximum(times[first + 1] - times[first], 1e-9), 0, 1) * ~begins[first + 1]
    turn_rad = states[first, 3] + share * (np.diff(np.unwrap(states[:, 3]))[first])
    turn = Rotation.from_rotvec(np.outer(turn_rad, (0, 0, 1)))
    one, other = (
        states[k, :3] + turn.apply(position - odom[k, history.POSITION : history.YAW]) for k in (first, first + 1)
    )
    latest = np.searchsorted(np.maximum.accumulate([each.pose.odom[history.T] for each in used]), t, "right") - 1
    to_map = Rotation.from_matrix([each.level_to_map for each in used])[latest]
    return np.c_[
        rows[:, output.T], to_map.apply(one + share[:, None] * (other - one)), (to_map * turn * rotation).as_quat()
    ]
