"""The legs' part of a filter step: footholds roll, slipping feet are distrusted, the rest correct the state."""

import math

from attennkf_ros.core.compiler.jit import Record, kernel, layout
from attennkf_ros.core.filter import give, inekf
from attennkf_ros.core.maths import lie
from attennkf_ros.core.maths.lie import add_scaled, cross, put, scale, sub, vec

SLIP_STEEPNESS_S_M = 20.0
SLIP_MIDPOINT_M_S = 0.2

FEET = layout(
    planted=4,  # 1 while the filter holds a foothold
    stance_s=4,
    last_world=12,
    velocity=12,  # of the sole over the ground, world frame; zero in swing
    smooth_velocity=(4, 3),
    trust=4,  # 1 for a still foot, towards 0 for one that is rejected
    slip=4,
    give=give.GIVE,
)


@kernel
def _wander_density(feet: Record, params: Record, leg: int, speed: float) -> float:
    """Variance per second of a foothold's position."""
    landing = params.touchdown_noise * math.exp(-feet.stance_s[leg] / params.touchdown_time)
    rejected = params.slip_noise if speed > params.slip_speed else 0.0
    return params.foot_noise**2 + landing**2 + (params.slip_gain * speed) ** 2 + rejected**2


@kernel
def correct(f: Record, feet: Record, b: Record, down: Record, params: Record, at_rest: bool) -> None:
    dt, variance, rotation = b.legs_dt, params.kinematics_noise**2, lie.mat(f.rotation)
    # Speed that the filter's own doubt explains is not slip; otherwise a wrong velocity would reject every foot.
    doubt = 3 * math.sqrt(f.P[3, 3] + f.P[4, 4] + f.P[5, 5]) - 0.15
    for leg in range(4):
        if not (down[leg] and b.legs_known):
            feet.planted[leg] = 0.0
        if not feet.planted[leg]:
            feet.stance_s[leg] = feet.trust[leg] = feet.slip[leg] = 0.0
            put(feet.velocity, 3 * leg, lie.ZERO)
            continue
        foot, start = vec(b.foot, 3 * leg), inekf.FEET + 3 * leg
        turn = lie.rotate(rotation, add_scaled(vec(b.calf_turn, 3 * leg), vec(b.mean_gyro, 0), dt * (not at_rest)))
        rolled = scale(cross(turn, lie.UP), params.geometry.foot_radius)
        sagged = lie.rotate(rotation, vec(feet.give.legs[leg].step, 0))
        lie.accumulate(f.x, start, lie.add(rolled, sagged), 1.0)
        travel = sub(sub(inekf.foot_world(f, foot), vec(feet.last_world, 3 * leg)), rolled)
        velocity = scale(sub(travel, sagged), 1 / dt)
        if params.remove_leg_give:
            travel = add_scaled(travel, sub(vec(feet.give.imu_velocity, 0), vec(f.x, inekf.VELOCITY)), dt)
            give.learn(feet.give, leg, lie.unrotate(rotation, travel), dt, at_rest or feet.stance_s[leg] == 0)
        # Joints polled off their own clock zigzag from sample to sample, which is not slip.
        lie.follow_vec(feet.smooth_velocity[leg], velocity, dt, params.slip_time * (feet.stance_s[leg] > 0))
        speed = lie.norm(vec(feet.smooth_velocity[leg], 0))
        density = _wander_density(feet, params, leg, max(speed - max(doubt, 0.0), 0.0))
        put(feet.velocity, 3 * leg, scale(velocity, min(1.0, 3 / (lie.norm(velocity) + 1e-9))))
        feet.trust[leg] = params.foot_noise / math.sqrt(density)
        feet.slip[leg] = 1 / (1 + math.exp(-SLIP_STEEPNESS_S_M * (speed - SLIP_MIDPOINT_M_S)))
        feet.stance_s[leg] += dt
        if not at_rest:  # at rest the feet hold yaw and position, and so reveal the gyro's bias
            inekf.add_noise(f, start, density * dt, density * dt * params.foot_vertical_share**2)
    for leg in range(4):
        if feet.planted[leg]:
            inekf.observe(f, leg, vec(b.foot, 3 * leg), variance)
    inekf.retract(f)
    for leg in range(4):
        if down[leg]:
            put(feet.last_world, 3 * leg, inekf.foot_world(f, vec(b.foot, 3 * leg)))
            if not feet.planted[leg]:
                inekf.plant(f, leg, vec(b.foot, 3 * leg), variance)
                feet.planted[leg] = 1.0


@kernel
def lift_all(feet: Record) -> None:
    for leg in range(4):
        feet.planted[leg] = feet.slip[leg] = 0.0
