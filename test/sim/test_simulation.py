import hashlib
from dataclasses import replace

import numpy as np
import pytest
from conftest import shared_file
from helpers import run
from scipy.spatial.transform import Rotation

from attennkf_ros.errors import ModelError
from attennkf_ros.offline.scoring.metrics import position_error
from attennkf_ros.offline.trajectory import Trajectory
from attennkf_ros.sim import episode as episodes
from attennkf_ros.sim import splits
from attennkf_ros.sim.blind import BLIND_GAITS
from attennkf_ros.sim.episode import Episode, build, run_episode
from attennkf_ros.sim.gait import GAITS
from attennkf_ros.sim.logs import sensed
from attennkf_ros.sim.policies import load_policy
from attennkf_ros.sim.store import mirrored


def episode(terrain="flat", gait="trot", **options):
    return Episode(2_000_010, terrain, gait, duration_s=6, straight=True, **options)


def test_episodes_repeat_and_their_imu_integrates_to_their_motion():
    truth = run_episode(episode("gravel"))
    np.testing.assert_array_equal(truth, run_episode(episode("gravel")))
    for each in (truth, mirrored(truth)):
        accel = Rotation.from_quat(each["xyzw"]).apply(each["accel"]) - [0, 0, 9.81]
        np.testing.assert_allclose(
            accel[3000:4000].sum(0) / 1000, each["velocity"][4000] - each["velocity"][3000], atol=0.005
        )


@pytest.mark.parametrize("gait", GAITS)
def test_every_gait_walks_and_the_filter_follows_it_in_a_mirror_too(gait):
    truth = mirrored(run_episode(episode(gait=gait, severity=0)))
    assert truth["position"][-1, 0] > 0.9
    if gait == "run":
        assert (truth["force"].max(axis=1) == 0).mean() > 0.05
    raw = run(sensed(truth, episode(severity=0)))[1]
    assert position_error(Trajectory.from_truth(truth), raw, 0.5) < 0.05


@pytest.mark.parametrize("gait", sorted(BLIND_GAITS.keys() - {"stiff_hop"}))
def test_every_blind_gait_walks_with_no_helping_torque(gait):
    truth = run_episode(episode(gait=gait, severity=0))
    assert truth["position"][-1, 0] > 0.4 and truth["force"][2000:].sum(axis=1).mean() == pytest.approx(145, rel=0.2)


@pytest.mark.parametrize("terrain", ["ramp", "low_steps"])
def test_ramps_and_low_steps_are_climbed_or_descended(terrain):
    assert np.ptp(run_episode(replace(episode(terrain), duration_s=10))["position"][:, 2]) > 0.08


def test_a_fall_is_rewound_so_that_a_long_rough_walk_has_a_log_whose_physics_never_jump(monkeypatch):
    falls, has_fallen = iter([False] * 65 + [True] + [False] * 1000), episodes.has_fallen
    monkeypatch.setattr(episodes, "has_fallen", lambda w: next(falls) or has_fallen(w))
    monkeypatch.setattr(episodes, "ATTEMPTS", 1)
    truth = run_episode(Episode(2_000_010, duration_s=9, rewind=True))
    assert len(truth) == 9000
    np.testing.assert_allclose(np.diff(truth["position"], axis=0), truth["velocity"][1:] / 1000, atol=1e-6)


def test_a_learned_policy_walks(policy):
    assert run_episode(episode(gait="policy", policy=policy))["position"][-1, 0] > 1.5


@pytest.mark.parametrize("name", ["himloco", "robot_lab"])
def test_a_go2_policy_descends_solid_stairs(name):
    policy = str(shared_file(f"policies/go2_{name}.npz"))
    truth = run_episode(episode("stairs", "policy", policy=policy, robot="go2", solid=True, rise_m=-0.15))
    assert truth["position"][-1, 2] < truth["position"][0, 2] - 0.15


def test_a_riser_stops_a_blind_trot_that_a_leash_too_holds_back():
    free, blocked = (
        episode(ground, "stiff_trot", solid=ground == "stairs", rise_m=0.18) for ground in ("flat", "stairs")
    )
    walked_m = [run_episode(each)["position"][-1, 0] for each in (free, blocked, replace(free, leash=True))]
    assert walked_m[1] < 1.2 < walked_m[0] and walked_m[2] <= walked_m[0]


@pytest.mark.parametrize("weights", [{}, {"actor.0.weight": np.zeros((12, 7)), "actor.0.bias": np.zeros(12)}])
def test_weights_that_are_no_go2_policy_are_refused(tmp_path, weights):
    np.savez(tmp_path / "p.npz", **weights)
    with pytest.raises(ModelError, match="robot_lab or himloco"):
        load_policy(tmp_path / "p.npz")


def test_any_policy_of_the_right_shape_drives_the_joints(tmp_path):
    from onnx import TensorProto, helper, numpy_helper, save

    ports = [
        helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, size]) for name, size in (("in", 48), ("out", 12))
    ]
    crouch = numpy_helper.from_array(np.tile(np.float32([0, 0.2, -0.4]), 4), "crouch")
    blind = numpy_helper.from_array(np.zeros((48, 12), "f4"), "blind")
    graph = helper.make_graph(
        [helper.make_node("Gemm", ["in", "blind", "crouch"], ["out"])], "", ports[:1], ports[1:], [blind, crouch]
    )
    save(helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 15)]), tmp_path / "crouch.onnx")
    q = run_episode(episode(gait="policy", policy=str(tmp_path / "crouch.onnx")))["q"][-1]
    np.testing.assert_allclose(q.reshape(4, 3)[:, 1:], [[1.0, -2.0]] * 4, atol=0.3)  # it sags, too


def test_poor_ground_slides():
    truths = {name: run_episode(episode(name, severity=0)) for name in ("flat", "gravel", "teflon")}
    slip = {name: truth["slip"][truth["force"] > 20].mean() for name, truth in truths.items()}
    assert min(slip["gravel"], slip["teflon"]) > 1.3 * slip["flat"]


def test_soil_yields_under_load_and_stays_down():
    simulation = build(episode("soft"), np.random.default_rng(0))
    feet, soil = simulation.world["footholds"], simulation.world["terrain"]
    sunk_m = []
    for push_n in (0, -150, 0):
        simulation.command["push_n"][2] = push_n
        simulation.advance(1000)
        sunk_m.append(feet["sink_m"].mean())
    assert sunk_m[1] == pytest.approx(soil["soil_sink_m"] * (72 / 60) ** (1 / soil["soil_exponent"]), rel=0.5)
    assert 0 < sunk_m[0] < sunk_m[1] <= sunk_m[2]


def test_the_test_split_is_frozen_and_apart():
    tests = [e for each in splits.test_split("policy.onnx").values() for e in each]
    assert hashlib.sha256(repr(tests).encode()).hexdigest()[:12] == "fc7d7677bdfb"
    training, validation = splits.training_split(splits.EPISODES, "p"), splits.validation_split(splits.EPISODES, "p")
    held_out = [e for for_test in (True, False) for each in splits.controller_split(for_test).values() for e in each]
    assert len({e.seed for e in training + validation + tests + held_out}) == len(
        training + validation + tests + held_out
    )
    assert not {e.gait.partition("_")[0] for e in held_out} & {e.gait.partition("_")[0] for e in training + validation}
    assert splits.TEST_GAIT not in {e.gait for e in training + validation}
    assert not any(e.unseen_soil or e.gait == splits.VALIDATION_GAIT for e in training)
