"""The InEKF as SR and LC publish it, put together from the core's parts.

Unlike ours, it counts the gait's wobble as turning, ignores leg compliance, does not limit its output, and distrusts
a slipping foot by a threshold.
"""

from attennkf_ros.core import error_stages, output, output_stage, stages, whole_log
from attennkf_ros.core.arrays import Floats, Floats32
from attennkf_ros.core.compiler.jit import entry, kernel
from attennkf_ros.core.filter import body, feet, inekf
from attennkf_ros.core.maths.lie import vec
from attennkf_ros.core.state import State, States


@kernel
def _track(state: State, down: Floats, slip_speed: float, slip_noise: float) -> None:
    ekf, params, dt, at_rest = state.ekf, state.params, state.dt, state.rest.at_rest
    stages.decide_motion(state)
    stages.recover_at_rest(state)
    stages.lift_unseen_feet(state)
    stages.keep_origin_near(state)
    turn = inekf.turn_over(ekf, vec(state.body.mean_gyro), dt)
    inekf.predict(ekf, turn, turn.midway, vec(state.body.mean_accel), body.imu_noise(state.body, params, dt), dt)
    if state.body.legs_fresh:
        for leg in range(4):
            state.contact.feet[leg].down = down[leg] > 0
        feet.track(state.feet, ekf, state.body, state.contact, state.compliance, params, at_rest)
        for leg in range(4):
            foot = state.feet[leg]
            foot.noise_m2_s = params.foot_noise**2 + (slip_noise**2 if foot.slip_m_s > slip_speed else 0.0)
            foot.vertical_noise_m2_s = foot.noise_m2_s
        feet.correct(state.feet, ekf, state.body, state.contact, params, at_rest, False)
    error_stages.judge(state)


@entry
def run(
    states: States, rows: Floats, logits: Floats32, down: Floats, slip_speed: float, slip_noise: float, motion: Floats
) -> int:
    """`down` has each row's contacts. Returns how many rows of `motion` were filled."""
    state, used, count = states[0], 0, 0
    for i in range(len(rows)):
        used = whole_log.sense(states, rows[i], logits, used)
        if stages.is_fresh(state):
            if not state.startup.done:
                stages.start(state)
            elif stages.watch_for_interruption(state):
                stages.resume(state)
            else:
                _track(state, down[i], slip_speed, slip_noise)
        output_stage.write_estimate(state)
        if state.startup.done and state.output.row[output.ACCEPTED]:
            whole_log.copy_motion(state, motion[count])
            count += 1
    return count
