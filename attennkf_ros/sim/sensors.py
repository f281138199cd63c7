"""What a robot's sensors make of the truth: errors fixed for one robot, and noise."""

import math

import numpy as np

from attennkf_ros.core import sample
from attennkf_ros.core.arrays import Array
from attennkf_ros.core.compiler.jit import entry, kernel
from attennkf_ros.core.maths import lie
from attennkf_ros.core.maths.kinematics import LEFT, Geometry, foot_and_jacobian, foot_force
from attennkf_ros.core.maths.lie import add, cross, scale, sub, vec, vec_at
from attennkf_ros.robots.legs import geometry_record
from attennkf_ros.sim.body import STEP_S
from attennkf_ros.sim.records import Record, layout, new_record
from attennkf_ros.sim.robots import ROBOTS, Robot

HISTORY = 64  # milliseconds kept for delays
LOOK_BACK_S = 0.003
SKIDS = 3
SENSORS = layout(
    period_s=float,
    accel_period_s=float,  # held between refreshes
    joint_period_s=float,
    stamp_jitter_s=float,
    drop_chance=float,
    joint_delay_s=float,  # positive: the joints are older than their stamp
    imu_tilt=3,  # rotation vector, IMU to base
    gyro_twist=3,  # the gyro's axes against the accelerometer's
    imu_position=3,
    imu_scale=6,  # gyro, then accelerometer
    imu_bias=6,
    imu_noise=6,
    vibration=6,  # amplitude of the ringing after a 100 N impact
    ring_hz=6,
    rectified_m_s2=3,  # bias of the accelerometer while it rings after a 100 N impact
    joint_offset=12,
    flex_rad_per_nm=12,
    compliance_rad_per_nm=12,  # against the ground's force, which leads the motor's torque
    backlash_rad=float,
    compliance_m_per_n=(4, 9),  # how far the encoders' foot moves beyond the real one under load
    wobble_m=float,  # error of a loaded foot that nothing explains
    skids=(2, SKIDS, 5),  # front and rear: stance phase, width, and velocity along, across and up per unit of speed
    creep=float,  # of a loaded foot along the way, as a share of the trunk's speed
    drag=2,  # the same, over the end of stance: its share of the speed, and the phase at which it starts
    extra_radius_m=float,  # a soft foot rolls as if it had another radius
    force_lead_s=float,  # the force sensor's clock against the joints', so that contact shows early or late
    joint_jitter_s=float,
    joint_zigzag_s=float,  # polling 1 kHz at 400 Hz gives steps of 2 and 3 ms in turn
    geometry=Geometry.dtype,
    force_gain=4,
    force_offset=4,
    force_by_calf=float,  # change of gain per radian of the calf's lean
    torque_gain=12,
    torque_friction_nm=float,  # that the reported torque spends in the gears
    torque_time_s=float,
    force_time_s=float,  # the air bladder's lag
    steps=int,
    due_s=3,  # sample, accelerometer, joints
    impact=float,
    ring=(6, 2),
    last_gyro=3,
    load_n=4,
    bladder_n=4,
    smooth_tau=12,
    reported_tau=12,
    wobble=(4, 6),
    stance_s=(4, 2),  # so far, and the last whole one
    skid_gain=4,
    skidded=(4, 3),
    history=(HISTORY, sample.WIDTH),
    held=sample.WIDTH,
)


def draw_sensors(
    rng: np.random.Generator, rate_hz: float, severity: float = 1.0, rough: bool = False, robot: Robot = ROBOTS["go1"]
) -> Record:
    """`severity` scales the fixed errors; `rough` adds the faults that only training and validation see."""
    s = new_record(SENSORS)
    s["period_s"], s["stamp_jitter_s"] = max(1 / (rate_hz * math.sqrt(robot.size)), STEP_S), 3e-5
    s["accel_period_s"] = 0.005 * (rng.random() < 0.5)
    s["joint_delay_s"] = np.clip(severity * rng.normal(0, 0.004), -0.02, 0.02)
    s["imu_tilt"] = severity * rng.normal(0, np.radians([0.3, 0.3, 0.15]))
    s["imu_position"] = severity * rng.normal(0, (0.008, 0.015, 0.005))
    s["imu_scale"] = 1 + severity * rng.normal(0, 0.006, 6) - np.repeat([0, 0.004], 3)
    s["imu_bias"] = np.r_[rng.uniform(-4e-4, 4e-4, 3), rng.normal(0, 0.04, 3)] * max(severity, 0.3)
    s["imu_noise"] = np.repeat([rng.uniform(0.004, 0.009), rng.uniform(0.01, 0.12)], 3)
    s["vibration"] = np.multiply((0.2, 0.14, 0.1, 3, 3.2, 5), rng.uniform(0.6, 1.4, 6)) * rng.uniform(0.4, 1.8)
    s["ring_hz"] = rng.uniform(45, 140, 6)
    s["joint_offset"] = severity * rng.normal(0, 0.005, 12)
    s["flex_rad_per_nm"] = severity * np.tile(rng.uniform(0, (12e-4, 8e-4, 12e-4)), 4) * rng.uniform(0.8, 1.2, 12)
    s["backlash_rad"] = severity * rng.uniform(0, 0.002)
    # The real Go1 log shows stance feet that seem to move a centimetre as their load changes.
    compliance = min(severity, 1.2) * rng.uniform(0, 1.2)
    matrix = np.diag(rng.uniform(0.3, 1.0, 3) * (3.5e-4, 3.5e-4, 1.4e-4)) + rng.normal(0, 2.5e-5, (3, 3))
    sides = [np.outer((1, side, 1), (1, side, 1)) for side in LEFT]
    s["compliance_m_per_n"] = compliance * (matrix * sides).reshape(4, 9) * rng.uniform(0.7, 1.3, (4, 1))
    s["wobble_m"], s["geometry"] = compliance * rng.uniform(0, 0.004), geometry_record(robot.model)
    s["joint_jitter_s"] = rng.uniform(1e-4, 5e-4) * (rng.random() < 0.6)  # polling a stream of another rate
    s["force_gain"], s["force_offset"] = rng.uniform(5, 11, 4), rng.uniform(55, 125, 4) * (rng.random() < 0.5)
    s["torque_gain"] = 1
    if rough:
        _roughen(s, rng)
    return s


def ideal_sensors(rng: np.random.Generator, rate_hz: float, robot: Robot = ROBOTS["go1"]) -> Record:
    """Rigid legs and true timing, as most other simulators give. Only noise and a small bias remain."""
    s = draw_sensors(rng, rate_hz, 0.0, robot=robot)
    s["vibration"], s["joint_jitter_s"], s["accel_period_s"], s["imu_scale"] = 0, 0, 0, 1
    return s


def _roughen(s: Record, rng: np.random.Generator) -> None:
    s["vibration"] *= rng.random() < 0.85  # other people's simulators do not ring
    if rng.random() < 0.5:  # a consumer IMU as it left the factory
        s["imu_bias"][3:] += rng.uniform(0, 0.25) * rng.normal(size=3)
        s["gyro_twist"], s["rectified_m_s2"] = rng.normal(0, 0.003, 3), rng.normal(0, (0.06, 0.06, 0.25))
    if rng.random() < 0.35:  # joint zeros that were never calibrated
        s["joint_offset"] += rng.uniform(0.005, 0.035) * rng.normal(size=12)
    if rng.random() < 0.5:  # springy gears, and a knee driven through a rod: a loaded foot seems to sink and go back
        compliance = rng.random() ** 2 * rng.uniform((0, 0, 0.005), (0.004, 0.004, 0.01))
        s["compliance_rad_per_nm"] = np.tile(compliance, 4) * rng.uniform(0.8, 1.2, 12)
        s["compliance_m_per_n"] *= rng.uniform(0, 0.7)
    if rng.random() < 0.45:
        size = rng.uniform(0.3, 1.3) * rng.normal(0, (0.35, 0.1, 0.04), (2, SKIDS, 3))
        s["skids"] = np.dstack([rng.beta(0.6, 0.6, (2, SKIDS)), rng.uniform(0.03, 0.09, (2, SKIDS)), size])
    if rng.random() < 0.3:
        s["joint_zigzag_s"], s["joint_jitter_s"] = rng.uniform(2e-4, 7e-4), 0.3 * s["joint_jitter_s"]
    s["force_time_s"] = max(rng.uniform(-0.01, 0.025), 0.0)
    if rng.random() < 0.7:  # load signals that only roughly follow the load
        s["force_by_calf"], s["torque_gain"] = rng.normal(0, 0.3), rng.uniform(0.8, 1.2) * rng.normal(1, 0.05, 12)
        s["torque_friction_nm"], s["torque_time_s"] = rng.uniform(0, 0.6), max(rng.uniform(-0.005, 0.01), 0.0)
    s["joint_period_s"] = rng.choice([0.0, 0.01, 0.02], p=[0.88, 0.08, 0.04])
    if rng.random() < 0.2:
        s["stamp_jitter_s"], s["drop_chance"] = rng.uniform(0, 0.15) * s["period_s"], rng.uniform(0, 0.03)
    if rng.random() < 0.7:  # feet like those of recorded robots
        s["creep"], s["extra_radius_m"] = rng.normal(0, (0.012, 0.005))
        s["drag"] = rng.uniform(-0.45, 0.45) * (rng.random() < 0.7), rng.uniform(0.65, 0.95)
        s["force_lead_s"] = np.clip(rng.normal(0, 0.008), -0.015, 0.015)


def calibrate(s: Record, gyro_scale: bool = False) -> None:
    """Remove the errors that an owner's calibration removes: IMU mounting and joint delay."""
    s["imu_tilt"], s["imu_position"], s["joint_delay_s"] = 0, 0, 0
    if gyro_scale:
        s["imu_scale"][:3] = 1


@kernel
def _skid(s: Record, truth: Record, leg: int) -> lie.Vec:
    """Slip that the simulated gaits do not make, at any phase of stance; the encoders show minus this.

    Without it a network learns which way these gaits slip, and is wrong about other controllers.
    """
    clock, skidded = s.stance_s[leg], s.skidded[leg]
    if s.load_n[leg] < 5:
        clock[0], clock[1] = 0.0, min(clock[0], 1.0) if clock[0] > 0.08 else clock[1]
        s.skid_gain[leg] = 1 + 0.4 * np.random.standard_normal()
        lie.low_pass_vec(skidded, lie.ZERO, STEP_S, 0.04)
    else:
        clock[0] += STEP_S
        x, y, _ = lie.unrotate(lie.series(vec(truth.xyzw), 2 * truth.xyzw[3], 2.0), vec(truth.velocity))
        phase, dq = clock[0] / (clock[1] + 1e-3), vec_at(truth.dq, 3 * leg)
        share, calf_spin = s.creep - (s.drag[0] if s.drag[1] < phase < 1.2 else 0.0), (dq[0], dq[1] + dq[2], 0.0)
        lie.accumulate(
            skidded, lie.add_scaled((share * x, share * y, 0.0), cross(calf_spin, lie.UP), s.extra_radius_m), STEP_S
        )
        for k in range(SKIDS if s.skids[0, 0, 1] > 0 else 0):
            skid = s.skids[leg // 2, k]
            pulse = s.skid_gain[leg] * math.exp(-0.5 * ((phase - skid[0]) / skid[1]) ** 2)
            across = skid[3] * LEFT[leg]
            velocity = (skid[2] * x - across * y, skid[2] * y + across * x, skid[4] * math.hypot(x, y))
            lie.accumulate(skidded, velocity, pulse * STEP_S * min(0.25 / (clock[1] + 1e-3), 1.0))
    return vec(skidded)


@kernel
def _leg_give(s: Record, truth: Record, leg: int) -> lie.Vec:
    """The joint angles that the encoders see because a loaded leg is not rigid."""
    jacobian, wobble = foot_and_jacobian(s.geometry, leg, vec_at(truth.q, 3 * leg))[1], s.wobble[leg]
    loaded = min(s.load_n[leg] / 25, 1.0)
    x, y, _ = foot_force(jacobian, vec_at(s.smooth_tau, 3 * leg))
    force = (x * loaded, y * loaded, min(s.load_n[leg], 160.0))
    moved = add(lie.rotate(lie.mat(s.compliance_m_per_n[leg]), force), _skid(s, truth, leg))
    for k in range(3):
        moved = lie.add_scaled(moved, jacobian[k], s.compliance_rad_per_nm[3 * leg + k] * lie.dot(jacobian[k], force))
    agitation = min(lie.norm(vec_at(truth.dq, 3 * leg)) / 2, 1.0)
    for k in range(3):
        wobble[k] += (7 * agitation * np.random.standard_normal() - wobble[k]) * STEP_S / 0.025
        wobble[3 + k] = lie.low_pass(wobble[3 + k], wobble[k] * loaded * (0.5 if k == 2 else 1.0), STEP_S, 0.012)
    return foot_force(lie.transpose(jacobian), lie.add_scaled(moved, vec_at(wobble, 3), s.wobble_m))  # -J^-1


@kernel
def _record(s: Record, truth: Record) -> None:
    """Turn one millisecond of truth into the analogue signals."""
    row = s.history[s.steps % HISTORY]
    gyro, arm = vec(truth.gyro), vec(s.imu_position)
    angular_accel = scale(sub(gyro, vec(s.last_gyro)), (s.steps > 0) / STEP_S)
    lie.put(s.last_gyro, gyro)
    accel = add(vec(truth.accel), add(cross(angular_accel, arm), cross(gyro, cross(gyro, arm))))
    mount = lie.exp(vec(s.imu_tilt))
    lie.put_at(row, sample.GYRO, lie.unrotate(mount, add(gyro, cross(vec(s.gyro_twist), gyro))))
    lie.put_at(row, sample.ACCEL, lie.add_scaled(lie.unrotate(mount, accel), vec(s.rectified_m_s2), min(s.impact, 1.5)))
    s.impact *= 1 - STEP_S / 0.025
    for leg in range(4):
        change_n = (truth.force[leg] - s.load_n[leg]) * 0.25
        s.load_n[leg] += change_n
        s.impact += max(change_n, 0.0) / 100 if s.steps > 20 else 0.0
        s.bladder_n[leg] = lie.low_pass(s.bladder_n[leg], s.load_n[leg], STEP_S, s.force_time_s)
        gain = s.force_gain[leg] * math.exp(s.force_by_calf * (0.8 - abs(truth.q[3 * leg + 1] + truth.q[3 * leg + 2])))
        row[sample.FORCE + leg] = s.force_offset[leg] + gain * s.bladder_n[leg]
    for k in range(6):  # a band-pass of unit gain: ringing moves the IMU nowhere
        last, before = s.ring[k, 0], s.ring[k, 1]
        now = 1.8 * math.cos(2 * math.pi * s.ring_hz[k] * STEP_S) * last - 0.81 * before
        now += 0.308 * min(s.impact, 1.5) * np.random.standard_normal()
        s.ring[k, 0], s.ring[k, 1] = now, last
        row[sample.GYRO + k] = s.imu_scale[k] * (row[sample.GYRO + k] + s.vibration[k] * (now - before)) + s.imu_bias[k]
    for j in range(12):  # encoders sit on the motor's side of the gears
        tau = s.smooth_tau[j] = lie.low_pass(s.smooth_tau[j], truth.tau[j], STEP_S, 0.006 if s.steps > 0 else 0.0)
        play = s.flex_rad_per_nm[j] * tau + s.backlash_rad * lie.clamp(tau, -1.0, 1.0)
        row[sample.Q + j] = truth.q[j] + s.joint_offset[j] + play
        reported = s.torque_gain[j] * truth.tau[j] + s.torque_friction_nm * lie.clamp(truth.dq[j] / 0.2, -1.0, 1.0)
        row[sample.TAU + j] = s.reported_tau[j] = lie.low_pass(s.reported_tau[j], reported, STEP_S, s.torque_time_s)
    for leg in range(4):
        lie.accumulate_at(row, sample.Q + 3 * leg, _leg_give(s, truth, leg), 1.0)
    for j in range(12):
        change = row[sample.Q + j] - s.history[(s.steps - 1) % HISTORY, sample.Q + j]
        row[sample.DQ + j] = change / STEP_S if s.steps else 0.0
    s.steps += 1


@kernel
def _read(s: Record, t: float, start: int, stop: int, sigma: float, step: float) -> None:
    index, part = int(t / STEP_S), t / STEP_S % 1
    for k in range(start, stop):
        value = (1 - part) * s.history[index % HISTORY, k] + part * s.history[(index + 1) % HISTORY, k]
        s.held[k] = np.rint((value + sigma * np.random.standard_normal()) / step) * step


@entry
def _measure(s: Record, truth: Array, rows: Array, seed: int) -> int:
    np.random.seed(seed)
    count = 0
    for i in range(len(truth)):
        _record(s, truth[i])
        t = s.due_s[0] + 0.03
        if t + max(max(s.force_lead_s, 0.0) - s.joint_delay_s, 0.0) + LOOK_BACK_S > s.steps * STEP_S:
            continue
        s.due_s[0] += s.period_s
        _read(s, t, sample.GYRO, sample.ACCEL, s.imu_noise[0], 1e-6)
        if t >= s.due_s[1] - 1e-9:
            s.due_s[1] = t + s.accel_period_s
            _read(s, t, sample.ACCEL, sample.Q, s.imu_noise[3], 1e-5)
        if t >= s.due_s[2] - 1e-9:
            s.due_s[2] = t + s.joint_period_s
            joint_t = t - s.joint_delay_s + s.joint_jitter_s * np.random.uniform(-1.7, 1.7)
            joint_t -= s.joint_zigzag_s * (count % 2 - 0.5)
            _read(s, joint_t, sample.Q, sample.DQ, 2.5e-5, 6.1e-5)
            _read(s, t - s.joint_delay_s, sample.DQ, sample.TAU, 0.008, 1e-4)
            _read(s, t - s.joint_delay_s, sample.TAU, sample.FORCE, 0.035, 1 / 256)
            _read(s, max(t - s.joint_delay_s + s.force_lead_s, 0.0), sample.FORCE, sample.CONTACT, 1.5, 1.0)
        if np.random.random() >= s.drop_chance:
            rows[count, sample.T] = np.rint((t + s.stamp_jitter_s * np.random.standard_normal()) * 1e6) / 1e6
            for k in range(sample.GYRO, sample.CONTACT):
                rows[count, k] = s.held[k]
            count += 1
    return count


def measure(s: Record, truth: Array, rng: np.random.Generator) -> Array:
    """Samples at up to 1000 Hz for the next stretch of truth. Time zero is the first truth ever given."""
    rows = sample.empty_rows(len(truth))
    return rows[: _measure(s, truth, rows, int(rng.integers(2**31)))]
