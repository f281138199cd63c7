"""The compiled halves of one estimator step. The networks run between and after them."""

import math
from dataclasses import fields

import numba

from attennkf_ros import estimate, status
from attennkf_ros.config import Config
from attennkf_ros.core import sample
from attennkf_ros.core.compensator import features, gate, residual
from attennkf_ros.core.compiler.jit import Array, Record, entry, kernel, layout
from attennkf_ros.core.filter import body, contact, feet, give, inekf, recent, rest, ride, startup
from attennkf_ros.core.ground import plane as ground
from attennkf_ros.core.intake import guard
from attennkf_ros.core.maths import lie
from attennkf_ros.core.maths.lie import vec
from attennkf_ros.core.trust import bound, health, witness
from attennkf_ros.robots.profiles import GEOMETRY

ANCHOR_PERIOD_S = 2.0
HOLE_S = 0.045
# What `sense` and `advance` ask of their caller.
NOTHING, RUN_NETWORK, RESET_NETWORKS, NO_ESTIMATE = range(4)

NUMBERS = [item.name for item in fields(Config) if isinstance(item.default, float)]
PARAMS = layout(
    **dict.fromkeys(NUMBERS, float),
    geometry=GEOMETRY,
    imu_position=3,
    imu_rotation=9,
    gyro_scale=3,
    contact_logit=float,
    remove_leg_give=bool,
    level_floor=bool,
    baseline=int,
)
STATE = layout(
    filter=inekf.FILTER,
    params=PARAMS,
    guard=guard.GUARD,
    body=body.BODY,
    rest=rest.REST,
    startup=startup.STARTUP,
    contact=contact.CONTACT,
    feet=feet.FEET,
    witness=witness.Witness.dtype,
    bound=bound.Bound.dtype,
    ride=ride.Ride.dtype,
    frames=features.FRAMES,
    gate=gate.GATE,
    residual=residual.RESIDUAL,
    health=health.HEALTH,
    sample=sample.WIDTH,
    out=estimate.WIDTH,
    scratch=36,
    verdict=int,
    contact_due=bool,
    dt=float,
    anchor_age_s=float,
)
# The entries take an array of one state: NumPy would describe a bare record afresh on every call.
STATES_TYPE = numba.from_dtype(STATE)[::1]


@entry
def sense(states: Array) -> int:
    """Check the sample and run the kinematics. Asks for the contact network when its window has moved."""
    s = states[0]
    g, b = s.guard, s.body
    s.verdict, s.contact_due = guard.check(g, s.sample), False
    if s.verdict == guard.DROP or s.verdict == guard.REPEAT:
        return NOTHING
    s.dt = g.dt if s.verdict == guard.ADVANCE else 0.0
    if s.verdict == guard.RESUME:
        b.joint_t, b.legs_dt, b.legs_fresh, g.joints_changed = math.inf, 0.0, True, True
    body.read_imu(b, s.params, s.sample, s.dt)
    body.read_legs(b, s.params, s.sample, s.dt, g.joints_usable, g.joints_changed)
    if s.dt == 0:
        s.rest.quiet_s, s.rest.at_rest = 0.0, False
        return NOTHING
    rest.watch(s.rest, b, vec(s.filter.x, inekf.GYRO_BIAS), s.dt)
    s.contact_due = contact.add_to_window(s.contact, b, s.params, s.dt)
    return RUN_NETWORK if s.contact_due else NOTHING


@kernel
def filter_step(s: Record) -> None:
    """Predict with the IMU, then correct with the legs."""
    f, b, p, dt = s.filter, s.body, s.params, s.dt
    # Motion between samples goes unseen; the rougher the signal and the longer the step, the more so.
    gyro_density = p.gyro_noise**2 + p.gyro_roughness**2 * b.gyro_change * dt
    accel_density = p.accel_noise**2 + p.accel_roughness**2 * b.accel_change * dt
    if dt > HOLE_S:  # a good part of a stride is missing
        gyro_density, accel_density = gyro_density + 0.25 * (dt - HOLE_S), accel_density + 9 * (dt - HOLE_S)
    density = gyro_density, accel_density, p.gyro_bias_walk**2, p.accel_bias_walk**2
    velocity, position = vec(f.x, inekf.VELOCITY), vec(f.x, inekf.POSITION)
    wobble_rad = inekf.WOBBLE_RAD if p.baseline == contact.OURS else 0.0
    inekf.predict(f, vec(b.mean_gyro, 0), vec(b.mean_accel, 0), dt, density, wobble_rad)
    give.follow_imu(s.feet.give, f, velocity, dt)
    turned = lie.scale(lie.sub(vec(b.mean_gyro, 0), vec(f.x, inekf.GYRO_BIAS)), dt)
    recent.add_motion(b.recent, turned, lie.unrotate(lie.mat(f.rotation), lie.sub(vec(f.x, inekf.POSITION), position)))
    if b.legs_fresh:
        body.carry_feet(b)
        if p.remove_leg_give:
            give.weigh(s.feet.give, b, s.contact, p, s.sample, s.rest.at_rest)
        feet.correct(f, s.feet, b, s.contact.down, p, s.rest.at_rest)


@entry
def reanchor(s: Record) -> None:
    for leg in range(4):
        lie.accumulate(s.feet.last_world, 3 * leg, vec(s.filter.x, inekf.POSITION), -1.0)
    inekf.reanchor(s.filter, s.scratch)
    s.anchor_age_s = 0.0


@kernel
def _cross_examine(s: Record, flags: int) -> None:
    """Check the IMU against the legs over the last frame, and widen the bound by what may be wrong."""
    f, stance, found = s.filter, s.frames.stance, s.witness.gyro_bias
    if not flags & (status.SETTLING | status.NO_JOINTS | status.FALLEN | status.JOINT_STUCK | status.IMU_STUCK):
        witness.observe(
            s.witness,
            stance,
            f.x[inekf.GYRO_BIAS + 2],
            s.rest.at_rest,
            flags & (status.NO_CONTACT | status.RIDING) != 0,
        )
    if s.rest.at_rest:
        bound.rest(s.bound, s.params.gyro_noise, f.x[inekf.GYRO_BIAS + 2], stance.span_s)
    else:
        bound.turn(s.bound, s.witness, stance, lie.heading(lie.mat(f.rotation)))
        learned_m_s = vec(s.residual.output, residual.DRIFT_SIGMA)
        bound.slip(s.bound, s.witness, stance, s.frames.ground.drift_m_s, learned_m_s, s.residual.confidence)
        by_rad_s = witness.better_bias(s.witness, s.bound.bias_information > 0) - s.witness.bias_rad_s
        if by_rad_s and s.params.baseline == contact.OURS:
            f.x[inekf.GYRO_BIAS + 2] += by_rad_s
            bound.bias_changed(s.bound, s.witness, by_rad_s)
            s.witness.bias_rad_s, found.raised = f.x[inekf.GYRO_BIAS + 2], False


@kernel
def _track(s: Record) -> int:
    """Everything that a fresh sample does to the filter and the compensator."""
    f, r, dt, at_rest = s.filter, s.residual, s.dt, s.rest.at_rest
    contact_sound = contact.decide(s.contact, s.body, s.params, s.sample, dt, s.rest)
    if at_rest:
        rest.admit_gyro_bias(s.rest, f, s.params.gyro_noise)
    spin = lie.sub(vec(s.body.mean_gyro, 0), vec(f.x, inekf.GYRO_BIAS))
    ride.watch(s.ride, vec(s.body.mean_accel, 0), spin, s.rest.legs_still, dt)
    if s.ride.speed_m_s or s.guard.clock.unexplained_s > guard.MAX_STEP_S:
        unseen_s = s.guard.clock.unexplained_s
        bound.add_unseen(s.bound, s.ride.speed_m_s * dt + lie.norm(vec(f.x, inekf.VELOCITY)) * unseen_s, 0.0)
    if s.body.legs_dt > 0.15:
        feet.lift_all(s.feet)
    # At rest the anchor stays put, or its small errors would add up to a drift.
    s.anchor_age_s += dt * (not at_rest)
    if s.anchor_age_s > ANCHOR_PERIOD_S:
        reanchor(s)
    before = vec(f.x, inekf.POSITION)
    filter_step(s)

    if s.gate.due:
        gate.apply(s.gate, s.frames.frame, s.frames.ground, r)
    health.observe(s, contact_sound and not r.failed)
    flags = health.flags(s)
    if s.params.baseline == contact.OURS:  # a baseline runs as published
        health.restrain(s, before, flags)
    if flags & ~status.STEADY:
        s.frames.ground.hold_s = ground.HOLD_S
    held = s.frames.ground.hold_s > 0
    residual.advance(r, f, dt, r.active and not held, at_rest)
    if s.params.level_floor:
        residual.hold_to_floor(r, f, s.feet, s.params.geometry.foot_radius, dt)
    healthy = s.contact.healthy[contact.FORCE]
    force_in_use = 0.25 * (healthy[0] + healthy[1] + healthy[2] + healthy[3])
    closed = features.add_to_frame(s.frames, f, s.body, s.feet, force_in_use, dt, s.contact_due)
    s.gate.due = closed and r.active
    if closed:
        _cross_examine(s, flags)
        return RESET_NETWORKS if held else RUN_NETWORK
    return NOTHING


@kernel
def _resume(s: Record) -> None:
    """Nothing is known of a gap: keep the pose but doubt it, plant the feet afresh, and doubt tilt and velocity."""
    reanchor(s)
    feet.lift_all(s.feet)
    contact.forget(s.contact)
    unseen_s = lie.clamp(s.guard.dt, 0.0, 10.0)
    bound.add_unseen(s.bound, (lie.norm(vec(s.filter.x, inekf.VELOCITY)) + 0.1) * unseen_s, 0.3 * unseen_s)
    if s.health.settle_s < health.SETTLE_S:
        startup.loosen(s.filter, 0.05, 0.7)
    s.health.settle_s = health.SETTLE_S


@entry
def advance(states: Array) -> int:
    """Move the filter on and write the estimate. Asks for AttenNC when its frame is new."""
    s = states[0]
    f, b, out, request = s.filter, s.body, s.out, NOTHING
    fresh = s.verdict == guard.ADVANCE or s.verdict == guard.RESUME
    if fresh and not s.startup.done:
        startup.try_start(s.startup, f, b, s.rest, s.params, s.dt)
        s.health.settle_s = 0.0 if s.rest.at_rest else health.SETTLE_S
    elif fresh:
        health.watch_for_freeze(s)
        if s.verdict == guard.RESUME or s.health.frozen:
            _resume(s)
        else:
            request = _track(s)
    answered = s.verdict != guard.DROP and s.guard.stamp_is_new
    out[estimate.FLAGS], out[estimate.ACCEPTED] = health.flags(s), answered
    if not s.startup.done:
        return NO_ESTIMATE
    if answered:
        out[estimate.T], out[estimate.CONFIDENCE] = s.guard.t, s.residual.confidence
        for leg in range(4):
            out[estimate.CONTACT + leg], out[estimate.SLIP + leg] = s.contact.down[leg], s.feet.slip[leg]
        ahead_s = 0.0 if out[estimate.FLAGS] >= status.STARTING else s.guard.clock.lag_s + s.guard.dt * (not fresh)
        estimate.write_motion(out, f, s.residual, vec(b.gyro, 0), vec(s.params.imu_position, 0), ahead_s)
        speed_m_s = max(0.5 * s.bound.miss_m_s, s.ride.speed_m_s)
        estimate.write_covariance(
            out, f, s.residual, s.bound, s.scratch, 0.007**2 + 0.5 * b.gyro_change, speed_m_s, ahead_s
        )
    return request
