"""Changes that a user makes between steps: setting the pose, and moving the IMU. They run as plain Python."""

from attennkf_ros.core import compensation, output, output_stage, stages
from attennkf_ros.core.filter import body, compliance, feet, inekf, startup
from attennkf_ros.core.maths import lie
from attennkf_ros.core.maths.lie import Vec, vec
from attennkf_ros.core.params import Params
from attennkf_ros.core.slow import errors
from attennkf_ros.core.state import State


def remount(state: State, new: Params) -> None:
    """The IMU proves to be elsewhere on the base."""
    params, rotation = state.params, lie.mat(state.ekf.rotation)
    if state.startup.done:
        stages.reanchor(state)
        lie.accumulate(
            state.ekf.origin_odom, lie.rotate(rotation, lie.sub(vec(new.imu_position), vec(params.imu_position))), 1.0
        )
        feet.lift_all(state.feet)
        body.forget_joints(state.body)
        startup.loosen(state.ekf, (float(abs(new.imu_rotation - params.imu_rotation).max()), 0.0))
    params.imu_position, params.imu_rotation = new.imu_position, new.imu_rotation


def set_pose(state: State, position_odom: Vec, yaw: float) -> None:
    """Move both outputs. Each module turns or resets its own state."""
    stages.reanchor(state)
    errors.advance(state.errors)
    rotation = lie.mat(state.ekf.rotation)
    turn_world = lie.exp((0.0, 0.0, yaw - lie.yaw(rotation)))
    imu_odom = lie.add(position_odom, lie.rotate(lie.compose(turn_world, rotation), vec(state.params.imu_position)))
    compensation.set_pose(state, turn_world, imu_odom[2] - output.origin_odom(state.output, state.ekf)[2])
    inekf.set_pose(state.ekf, turn_world, imu_odom)
    feet.turn(state.feet, turn_world)
    compliance.turn(state.compliance, turn_world)
    output.set_pose(state.output)
    state.consistency.false_climb_m = state.leg_yaw.doubt_rad = 0.0
    errors.set_pose(state.errors, yaw - lie.yaw(rotation))
    output_stage.write_motion(state, 0.0)
    output_stage.write_controller_state(state)
