"""The manual's example of a learned policy on the estimate, run as it is printed."""

import re
from pathlib import Path

import numpy as np
from helpers import planted

from attennkf_ros.core import sample
from attennkf_ros.sim.live import LiveRobot
from attennkf_ros.sim.policies import POLICY_HOME, Policy
from attennkf_ros.sim.trot import BaseState

COMMAND = np.array([0.5, 0, 0])


def walker(policy_file):
    page, names = (Path(__file__).parents[1] / "docs/controllers.md").read_text(), {}
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], names)
    return names["Walker"](str(policy_file))


def targets(controller, row):
    return controller.joint_targets(
        row[sample.T], *(row[sample.SLICES[name]] for name in ("gyro", "accel", "q", "dq")), COMMAND
    )


def test_the_policy_sees_velocity_gravity_and_command_and_is_stopped_by_a_fault(tmp_path):
    from onnx import TensorProto, helper, numpy_helper, save

    ports = [helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, n]) for name, n in (("in", 48), ("out", 12))]
    echoed = numpy_helper.from_array(np.eye(48, dtype="f4")[:, [*range(9), 45, 46, 47]], "echoed")
    graph = helper.make_graph(
        [helper.make_node("MatMul", ["in", "echoed"], ["out"])], "", ports[:1], ports[1:], [echoed]
    )
    save(helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 15)]), tmp_path / "echo.onnx")
    controller, rows = walker(tmp_path / "echo.onnx"), planted(4)
    rows[:, sample.SLICES["dq"]] = 0
    rows[len(rows) // 2 :, sample.SLICES["q"]] = np.nan
    found = [targets(controller, row) for row in rows]
    assert found[0] is None and found[-1] is None
    np.testing.assert_allclose(2 * (found[len(rows) // 2 - 1] - POLICY_HOME), [*[0] * 8, -1, *COMMAND], atol=0.03)


def test_it_walks_the_simulated_robot(policy, monkeypatch):
    controller, latest = walker(policy), [None]
    monkeypatch.setattr(Policy, "joint_targets", lambda *_: POLICY_HOME if latest[0] is None else latest[0])
    robot = LiveRobot(2_000_900, "flat", 500, policy=policy)
    robot.estimate = BaseState((0, 0, 0, 1), (0, 0, 0), 0.3)  # unused: the example has its own estimator
    for _ in range(3500):
        rows, truth = robot.advance(2)
        for row in rows:
            latest[0] = targets(controller, row)
    assert not robot.fallen and 2 < truth["position"][0] < 4
