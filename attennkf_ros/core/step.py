"""One estimator step, in two compiled parts: `sense`, and then `advance`.

The contact network runs between them, and AttenNC after the second. `_track` lists the stages. Those of
the InEKF are in stages.py, those of AttenNC and the height in compensation.py, and those of the status and the
covariance in error_stages.py.
"""

from attennkf_ros.core import compensation, error_stages, output_stage, stages
from attennkf_ros.core.compiler.jit import entry, kernel
from attennkf_ros.core.filter import contact, inekf
from attennkf_ros.core.intake import guard
from attennkf_ros.core.state import State, States

# What `sense` asks of its caller for the contact network, and `advance` for AttenNC. RESET clears its memory first.
NOTHING, RUN_NETWORK, RESET_NETWORK, NO_ESTIMATE = range(4)


@entry
def sense(states: States) -> int:
    """Check the sample and run the kinematics. Asks for the contact network when its window has moved."""
    state = states[0]
    state.verdict, state.contact_due = guard.check(state.guard, state.params.geometry, state.row), False
    if stages.is_fresh(state):
        stages.read_sensors(state)
        state.contact_due = state.dt > 0 and contact.add_to_window(state.contact, state.body, state.params, state.dt)
    return RUN_NETWORK if state.contact_due else NOTHING


@kernel
def _track(state: State) -> int:
    contact.decide(state.contact, state.body, state.params, state.row, state.rest.at_rest, state.rest.carried, state.dt)
    stages.decide_motion(state)
    stages.recover_at_rest(state)
    stages.lift_unseen_feet(state)
    stages.keep_origin_near(state)
    start_world = inekf.position(state.ekf)
    stages.predict(state)
    if state.body.legs_fresh:
        stages.correct(state)
    compensation.read_network(state)
    found = error_stages.judge(state)
    stages.limit_output(state, start_world, found)
    compensation.add_to_window(state)
    held = compensation.compensate(state, stages.is_upset(state, found))
    if not compensation.close_window(state, held):
        return NOTHING
    error_stages.compare_legs(state, found)
    error_stages.add_process_noise(state)
    return RESET_NETWORK if held else RUN_NETWORK


@entry
def advance(states: States) -> int:
    """Move the filter on, and write the estimate. Asks for AttenNC when its window is new."""
    state, request = states[0], NOTHING
    if stages.is_fresh(state):
        if not state.startup.done:
            stages.start(state)
        elif stages.watch_for_interruption(state):
            stages.resume(state)
        else:
            request = _track(state)
    output_stage.write_estimate(state)
    return request if state.startup.done else NO_ESTIMATE
