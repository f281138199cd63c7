"""Things that happen to a robot, put into simulated walks. Each scene gives samples, their truth, and any settings."""

from dataclasses import replace
from functools import cache, partial

import numpy as np
from helpers import planted
from scipy.signal import lfilter
from scipy.spatial.transform import Rotation

from attennkf_ros import Config
from attennkf_ros.core import sample
from attennkf_ros.offline.trajectory import Trajectory, turned
from attennkf_ros.sim import faults
from attennkf_ros.sim.episode import Episode, build
from attennkf_ros.sim.logs import sensed

GYRO, ACCEL = sample.SLICES["gyro"], sample.SLICES["accel"]
STAND, FORWARD, CORNER, ABOUT = None, (0.6, 0, 0), (0.5, 0, 0.7), (0, 0, 0.8)


@cache
def scripted(*parts, gait="trot", seed=0):
    """Each part is a number of seconds and a command: a velocity, STAND, or a push in N."""
    episode = Episode(2_000_950 + seed, gait=gait)
    simulation, truth = build(episode, np.random.default_rng(seed)), []
    for seconds, command in parts:
        walking = isinstance(command, tuple)
        simulation.command["stepping"], simulation.command["velocity"] = walking, command if walking else 0
        simulation.command["push_n"] = 0 if walking or not command else (0.8 * command, 0.6 * command, 0)
        truth.append(simulation.advance(round(1000 * seconds)))
    truth = np.concatenate(truth)
    return sensed(truth, episode, 250, calibrated=True), Trajectory.from_truth(truth)


def stands_walks_and_stands():
    rows, true = scripted((18, STAND), (4, FORWARD), (3, CORNER), (4, FORWARD), (1, (0, 0, 0)), (8, STAND))
    return rows.copy(), true


def on_a_turning_cart(rate_rad_s, start_s, stop_s):
    rows, true = stands_walks_and_stands()
    yaw = rate_rad_s * (true.t.clip(start_s, stop_s) - start_s)
    xyzw = (Rotation.from_rotvec(np.outer(yaw, (0, 0, 1))) * true.rotation).as_quat()
    true = Trajectory(true.t, turned(true.position, yaw), xyzw, turned(true.velocity_world, yaw))
    return faults.gyro_biased(rate_rad_s, rows, start_s, stop_s), true, {}


def on_moving_ground(velocity, start_s, stop_s, walk=stands_walks_and_stands):
    rows, true = walk()
    rows = rows.copy()
    speed = np.outer((true.t - start_s).clip(0, 1.5) - (true.t - stop_s).clip(0, 1.5), velocity) / 1.5
    ride = Trajectory(true.t, speed, true.xyzw, np.gradient(speed, true.t, axis=0)).at(rows[:, sample.T])
    rows[:, ACCEL] += ride.rotation.apply(ride.velocity_world, inverse=True)
    position = true.position + speed.cumsum(axis=0) / 1000
    return rows, replace(true, position=position, velocity_world=true.velocity_world + speed), {}


def turns_round():
    return scripted((8, STAND), (4, ABOUT), (1, (0, 0, 0)), (17, STAND))


def with_a_gap(start_s, stop_s, walk=stands_walks_and_stands):
    rows, true = walk()
    return rows[(rows[:, sample.T] < start_s) | (rows[:, sample.T] > stop_s)], true, {}


def long_straight():
    return scripted((2, STAND), (66, FORWARD))


def dead_gyro(start_s, stop_s):
    rows, true = stands_walks_and_stands()
    rows[(rows[:, sample.T] > start_s) & (rows[:, sample.T] < stop_s), GYRO.stop - 1] = 0
    return rows, true, {}


def pushed(force_n):
    return *scripted((4, STAND), (0.2, force_n), (12, STAND), gait="stiff_trot", seed=1), {}


def low_passed_accelerometer():
    rows, true = stands_walks_and_stands()
    kept = np.exp(-2 * np.pi * 20 / 250)
    rows[:, ACCEL] = rows[0, ACCEL] + lfilter([1 - kept], [1, -kept], rows[:, ACCEL] - rows[0, ACCEL], axis=0)
    return rows[3500:], true, {}


def with_a_known_bias(bias_rad_s, from_s):
    rows, true = stands_walks_and_stands()
    return faults.gyro_biased(bias_rad_s, rows[rows[:, sample.T] > from_s]), true, {"gyro_yaw_bias": bias_rad_s}


def waving_a_paw():
    rows = planted(14)
    t = rows[:, sample.T]
    raised = np.sin(np.pi * np.clip(np.minimum(t - 2, 11 - t), 0, 0.5)) ** 2
    rows[:, sample.Q + 1] -= raised * (1.2 + 0.3 * np.sin(9 * t))
    rows[:, sample.SLICES["force"]] = 300
    rows[:, sample.FORCE] *= raised < 0.02
    return rows, Trajectory(t, np.zeros((len(t), 3)), np.tile([0.0, 0, 0, 1], (len(t), 1)), np.zeros((len(t), 3))), {}


def on_two_legs(pitch_deg):
    """The trunk of a trot is pitched about the hips of its lower end, whose feet keep their paths."""
    rows, true = scripted((4, STAND), (10, (0.4, 0, 0)), (1, (0, 0, 0)), (6, STAND), seed=2)
    rows, t, lower = rows.copy(), rows[:, sample.T], (2, 3) if pitch_deg < 0 else (0, 1)
    hip = np.array([np.sign(pitch_deg) * Config().hip_x, 0, 0])

    def pitch(t):
        share = np.sin(np.pi / 2 * np.clip((t - 1.5) / 2, 0, 1)) ** 2
        return Rotation.from_rotvec(np.outer(share, (0, np.radians(pitch_deg), 0)))

    rotation = true.rotation * pitch(true.t)
    shift = true.rotation.apply(hip) - rotation.apply(hip)
    velocity = np.gradient(shift, true.t, axis=0)
    moved = Trajectory(true.t, shift, rotation.as_quat(), np.gradient(velocity, true.t, axis=0)).at(t)
    rate = (pitch(t - 1e-3).inv() * pitch(t + 1e-3)).as_rotvec() / 2e-3
    rows[:, GYRO] = pitch(t).apply(rows[:, GYRO], inverse=True) + rate
    rows[:, ACCEL] = pitch(t).apply(rows[:, ACCEL], inverse=True) + moved.rotation.inv().apply(moved.velocity_world)
    for leg in range(4):
        if leg in lower:
            rows[:, sample.Q + 3 * leg + 1] -= pitch(t).as_rotvec()[:, 1]
        else:
            rows[t > 1.5, sample.FORCE + leg] = rows[:, sample.FORCE + leg].min()
    true = Trajectory(true.t, true.position + shift, rotation.as_quat(), true.velocity_world + velocity)
    return sample.without(rows, "dq", "tau"), true, {}


SCENES = {
    "a cart turns slowly in mid-rest": partial(on_a_turning_cart, 0.05, 2, 17),
    "a cart turns quickly in mid-rest": partial(on_a_turning_cart, -0.1, 2, 17),
    "a cart barely turns in mid-rest": partial(on_a_turning_cart, 0.01, 2, 17),
    "a cart turns from the start": partial(on_a_turning_cart, 0.05, 0, 15),
    "a cart turns until the robot walks": partial(on_a_turning_cart, 0.1, 0, 18),
    "a lift in which the robot turns round": partial(on_moving_ground, (0, 0, 1.0), 4, 20, turns_round),
    "a treadmill starts under it": partial(on_moving_ground, (-0.6, 0, 0), 16, 33),
    "a gap in which it sets off": partial(with_a_gap, 17.5, 22.5),
    "a gap in a corner": partial(with_a_gap, 22.5, 24),
    "a gap of a minute": partial(with_a_gap, 1.8, 61.8, long_straight),
    "the gyro's z is dead for 2 s of a corner": partial(dead_gyro, 22.3, 24.3),
    "the gyro's z is dead for half a second": partial(dead_gyro, 23, 23.5),
    "a light push": partial(pushed, 50),
    "a hard push": partial(pushed, 110),
    "a low-passed accelerometer": low_passed_accelerometer,
    "a turning start with a known bias": partial(with_a_known_bias, 0.01, 22.5),
    "a rest with a known bias": partial(with_a_known_bias, 0.02, 16),
    "waving a paw": waving_a_paw,
    "walking upright": partial(on_two_legs, -80),
    "a handstand": partial(on_two_legs, 80),
}
