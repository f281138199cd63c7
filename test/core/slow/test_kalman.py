"""The slow-error filter against a dense reference, and against the spread of errors drawn from its own priors."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from attennkf_ros.core.compiler.records import blank
from attennkf_ros.core.slow import errors, history, kalman
from attennkf_ros.core.slow.kalman import MOVING, SIZE, Belief
from attennkf_ros.map_fusion import track

SEEDS = st.integers(0, 2**32)


def random_belief(rng):
    belief, root = blank(Belief), rng.normal(size=(SIZE, SIZE))
    belief.x[:], belief.P[:] = rng.normal(size=SIZE), root @ root.T
    return belief


def moved(x, before, after):
    """docs/derivation.md's prediction of the mean."""
    d, (stride, gyro_scale, bias), k, x = after - before, after[history.APPLIED :], kalman, x.copy()
    step, gain = complex(*d[1:3]), 1 + x[k.STRIDE] - stride + 1j * x[k.CRAB]
    own = np.exp(1j * x[k.YAW]) * gain * step - step
    swung = (np.exp(1j * after[history.YAW]) - np.exp(1j * before[history.YAW])) * complex(*x[[k.MOUNT_X, k.MOUNT_Y]])
    in_map = np.exp(1j * x[k.MAP_YAW]) * ((gain + x[k.SOURCE_SCALE] + 1j * x[k.MOUNT_YAW]) * step + swung)
    yaw = (x[k.GYRO_SCALE] - gyro_scale) * d[history.YAW] - (x[k.YAW_BIAS] - bias) * d[history.GYRO_S]
    drift = x[k.SOURCE_DRIFT] * d[history.ELAPSED_S]
    x[:MOVING] += own.real, own.imag, yaw, in_map.real, in_map.imag, d[3], yaw + drift
    return x


def jacobian(x, before, after):
    return np.column_stack(
        [(moved(x + h, before, after) - moved(x - h, before, after)) / 2e-6 for h in 1e-6 * np.eye(SIZE)]
    )


@given(SEEDS)
def test_the_prediction_agrees_with_dense_matrices(seed):
    rng = np.random.default_rng(seed)
    belief, before = random_belief(rng), rng.normal(size=history.WIDTH)
    after, x, P = before + rng.uniform(0, 1, history.WIDTH), belief.x.copy(), belief.P.copy()
    kalman.predict(belief, before, after)
    d, F, G = after - before, jacobian(x, before, after), np.zeros((SIZE, 6))
    turn = belief.x[kalman.MAP_YAW] - belief.x[kalman.YAW]
    G[:2, :2], G[3:5, :2] = np.eye(2), [[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]]
    G[kalman.MAP_Z, 2] = G[[kalman.YAW, kalman.MAP_YAW], 3] = G[kalman.STRIDE, 4] = G[kalman.YAW_BIAS, 5] = 1
    walks = kalman.STRIDE_PER_ROOT_M**2 * np.hypot(*d[1:3]), kalman.BIAS_RAD_S_PER_ROOT_S**2 * d[history.ELAPSED_S]
    Q = G @ np.diag([*[d[history.NOISE_M2]] * 3, d[history.NOISE_RAD2], *walks]) @ G.T
    np.testing.assert_allclose(belief.x, moved(x, before, after), atol=1e-12)
    np.testing.assert_allclose(belief.P, F @ P @ F.T + Q, atol=1e-5)


@given(SEEDS)
def test_a_late_pose_updates_as_dense_matrices_do_and_an_outlier_changes_nothing(seed):
    rng = np.random.default_rng(seed)
    belief, then = random_belief(rng), rng.normal(size=history.WIDTH)
    at, x, P = then + rng.uniform(0, 1, history.WIDTH), belief.x.copy(), belief.P.copy()
    sigmas, noise, late = rng.uniform(0.1, 1, (3, 4))
    H = jacobian(x, at, then)[track.IN_MAP]
    H[:, track.WANDERING], H[:, kalman.LATE] = np.diag(sigmas), late
    expected = moved(x, at, then)[track.IN_MAP] + sigmas * x[track.WANDERING] + late * x[kalman.LATE]
    assert not track.update(belief, at, then, expected + (0, 0, 1e4, 0), sigmas, noise, late)
    np.testing.assert_array_equal(belief.P, P)
    innovation, since = rng.uniform(-0.3, 0.3, 4), (at - then)[[*[history.NOISE_M2] * 3, history.NOISE_RAD2]]
    gain = P @ H.T @ np.linalg.inv(H @ P @ H.T + np.diag(noise**2 + since))
    assert track.update(belief, at, then, expected + innovation, sigmas, noise, late)
    np.testing.assert_allclose(belief.x, x + gain @ innovation, atol=1e-6)
    np.testing.assert_allclose(belief.P, P - gain @ H @ P, atol=1e-5)


def test_the_published_covariance_is_that_of_sampled_errors():
    rng, count, dt, slow = np.random.default_rng(0), 4000, 0.5, blank(errors.SlowErrors)
    errors.begin(slow, 0.0)
    slow.own.P[kalman.YAW_BIAS, kalman.YAW_BIAS] = 0.001**2
    stride, gyro_scale, bias, crab = rng.normal(
        0, slow.own.P.diagonal()[kalman.STRIDE : kalman.LEG_BIAS] ** 0.5, (count, 4)
    ).T
    now, place, yaw_error = slow.history.now, np.zeros(count, complex), np.zeros(count)
    for k in range(200):
        step, turn = 0.3 * np.exp(1j * now[history.YAW]), 0.3 * (k % 20 > 15)
        place += step * np.exp(1j * yaw_error) * (1 + stride + 1j * crab) + rng.normal(0, 0.02, (count, 2)) @ (1, 1j)
        yaw_error += gyro_scale * turn - bias * dt + rng.normal(0, 0.002, count)
        bias += rng.normal(0, kalman.BIAS_RAD_S_PER_ROOT_S * dt**0.5, count)
        now[1 : history.UP] += step.real, step.imag, 0, turn
        now[history.ELAPSED_S : history.APPLIED] += dt, dt, 0.02**2, 0.002**2
        errors.advance(slow)
    sampled = np.c_[place.real - now[1], place.imag - now[2], yaw_error]
    sigmas = slow.covariance.diagonal() ** 0.5
    found = sampled.T @ sampled / count
    np.testing.assert_allclose(found / np.outer(sigmas, sigmas), slow.covariance / np.outer(sigmas, sigmas), atol=0.07)


def test_unseen_motion_keeps_its_direction_within_a_spell_but_not_between_spells():
    slow = blank(errors.SlowErrors)
    for _ in range(2):
        for _ in range(10):
            errors.add_unseen(slow, 0.1, 0.02)
        errors.end_unseen(slow)
    assert slow.history.now[[history.NOISE_M2, history.NOISE_RAD2]] == pytest.approx([2 * 1**2, 2 * 0.2**2])
