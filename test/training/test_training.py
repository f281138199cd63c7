import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from golden import RELEASED
from helpers import cli, run
from threadpoolctl import threadpool_info, threadpool_limits

import attennkf_ros
from attennkf_ros import Config, Estimator
from attennkf_ros.core import output
from attennkf_ros.core.compensator import answer, choice
from attennkf_ros.core.compensator.features import FEATURES, WIDTH
from attennkf_ros.networks.runtime import shipped
from attennkf_ros.offline.replay.trace import contact_logits, contact_windows, trace
from attennkf_ros.offline.scoring.scoreboard import Walk
from attennkf_ros.research import networks as rivals
from attennkf_ros.sim.episode import Episode
from attennkf_ros.sim.logs import simulate
from attennkf_ros.training.contact_net import ContactNet
from attennkf_ros.training.data import SPAN, label, own_scale
from attennkf_ros.training.export import export_compensator, export_contact, load_compensator
from attennkf_ros.training.loop import SAVE_EVERY, Checkpoint, optimise
from attennkf_ros.training.networks import AttenNC
from attennkf_ros.training.recorded import recorded_examples
from attennkf_ros.training.stages import answers, normalise_for

SHIPPED = shipped("models", "attennc.onnx")
HORIZONTAL = np.r_[answer.VELOCITY + np.arange(2), answer.DRIFT + np.arange(2)]


@pytest.fixture(scope="module")
def example(walk):
    return label(trace(walk[0], Config()), walk[1], 1.0)


def streamed(path, frames):
    estimator, outputs = Estimator(compensator_model=str(path)), []
    window = estimator.state.window
    for frame in frames:
        window.values[:] = frame
        estimator.run_compensator()
        if window.choice.active:
            choice.add_to_answer(window.choice, window.values, estimator.compensator.errors)
        outputs.append(estimator.compensator.errors[: answer.CONFIDENCE].copy())
    return np.array(outputs)


@pytest.mark.parametrize(
    "make",
    [
        None,
        AttenNC,
        rivals.Uniform,
        rivals.FixedQuery,
        rivals.NoHindsight,
        rivals.LiteralDecoder,
        rivals.on_slip_level,
        rivals.InNKF,
    ],
)
def test_onnx_streaming_equals_pytorch_on_the_whole_sequence(example, tmp_path, make):
    torch.manual_seed(0)
    net, path, frames = load_compensator(SHIPPED), SHIPPED, example[:400, :WIDTH]
    if make:
        net, path = make(), tmp_path / "model.onnx"
        normalise_for(net, [example])
        export_compensator(net, path, Config())
    expected, actual = answers(net, frames), streamed(path, frames)
    np.testing.assert_allclose(actual[:, : answer.VELOCITY_SIGMA], expected[:, : answer.VELOCITY_SIGMA], atol=1e-4)
    np.testing.assert_allclose(actual, expected, atol=5e-3)
    assert np.abs(actual[:, HORIZONTAL]).max() > 1e-3


def test_the_shipped_graph_is_short_and_reads_nothing_that_shows_a_slope_or_a_climb(tmp_path):
    """So fine-tuning on a level floor cannot teach it that floors are level."""
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "run.onnx")
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    onnxruntime.InferenceSession(SHIPPED, options)
    assert len(onnx.load(tmp_path / "run.onnx").graph.node) <= 45
    assert not Estimator().state.window.legacy.wanted


def test_sequences_in_one_batch_do_not_mix(example):
    net, parts = load_compensator(SHIPPED), [example[:192], example[300:492], example[500:692]]
    with torch.no_grad():
        together = net(net.own(torch.from_numpy(np.stack(parts, 1)).flatten(0, 1)), net.blank_memory(3), 3).errors
    np.testing.assert_allclose(
        together.view(192, 3, -1), np.stack([answers(net, part) for part in parts], 1), atol=2e-3
    )


def test_a_later_frame_never_changes_an_earlier_answer(example):
    net, changed = load_compensator(SHIPPED), example[:192].copy()
    changed[100:] = example[400:492]
    np.testing.assert_allclose(answers(net, changed)[:100], answers(net, example[:192])[:100], atol=1e-5)


def test_feet_that_agree_with_the_filter_leave_nothing_to_correct_whatever_the_weights(example):
    torch.manual_seed(1)
    frames, net = example[:, :WIDTH].copy(), AttenNC()
    normalise_for(net, [example])
    for column, name in enumerate(FEATURES):
        if ("_hypothesis_" in name or name.startswith(("update_sum", "drift_origin"))) and "presence" not in name:
            frames[:, column] = 0
    assert not answers(net, frames)[:, HORIZONTAL].any()


def test_the_correction_turns_with_the_hypotheses_so_no_direction_can_be_learnt(example):
    frames, turned = example[:, :WIDTH], example[:, :WIDTH].copy()
    for column, name in enumerate(FEATURES):
        if name.endswith("_x") and ("_hypothesis_" in name or name.startswith(("update_sum", "drift_origin"))):
            turned[:, column], turned[:, column + 1] = -frames[:, column + 1], frames[:, column]
    before, after = (answers(load_compensator(SHIPPED), each)[:, HORIZONTAL] for each in (frames, turned))
    np.testing.assert_allclose(after, before[:, [1, 0, 3, 2]] * (-1, 1, -1, 1), atol=2e-4)


def test_the_estimator_applies_what_training_computed(walk):
    frames, estimator, applied = trace(walk[0], Config()).frames, Estimator(), []
    for row in walk[0]:
        due = estimator.state.window_is_new
        estimator.run(row[None])
        if due:
            applied.append(estimator.state.answer.correction.copy())
    settled = slice(400, len(applied))  # only the estimator holds back while it starts up
    expected = answers(load_compensator(SHIPPED), frames)[settled]
    for name, start in (("velocity_m_s", answer.VELOCITY), ("drift_m_s", answer.DRIFT)):
        found = np.array([correction[name] for correction in applied[settled]])
        np.testing.assert_allclose(found, expected[:, start : start + 3], atol=1e-3, err_msg=name)


def test_the_contact_export_equals_pytorch(rows, tmp_path):
    torch.manual_seed(0)
    net = ContactNet()
    net.spread += torch.rand(12)
    net.mean += torch.rand(12)
    export_contact(net, tmp_path / "c.onnx")
    expected = torch.hstack(net(torch.from_numpy(contact_windows(rows, Config())[0]))).detach().reshape(-1, 3, 4)
    np.testing.assert_allclose(
        contact_logits(rows, Config(contact_model=str(tmp_path / "c.onnx"))), expected, atol=1e-5
    )


def test_the_drift_labels_sum_to_the_filters_height_error(walk, example):
    raw = run(walk[0])[1]
    error_m = np.diff((walk[1].at(raw.t).position - raw.position)[[0, -1], 2])[0]
    assert (example[:, WIDTH + answer.DRIFT + 2] * example[:, SPAN]).sum() == pytest.approx(error_m, abs=0.01)


def test_recorded_walks_give_varied_examples_without_their_own_scale(walk):
    stretched = replace(walk[1], position=1.05 * walk[1].position, velocity_world=1.05 * walk[1].velocity_world)
    examples = recorded_examples(Walk("walk", walk[0][:4000], stretched, Config(), fit_mount=False))
    assert len({example[-1, :WIDTH].tobytes() for example in examples}) == len(examples) > 4
    assert max(abs(own_scale(example)) for example in examples) < 1e-3


def test_the_contact_network_expects_more_sliding_on_teflon_than_on_firm_ground():
    sliding = {}
    for terrain in ("flat", "teflon"):
        walks = (simulate(Episode(2_000_200 + k, terrain, duration_s=10), 500)[0] for k in range(4))
        answers = np.concatenate([contact_logits(rows, Config()) for rows in walks])
        sliding[terrain] = answers[:, 1][answers[:, 0] > 2].mean()
    assert sliding["teflon"] > 1.2 * sliding["flat"]


def test_training_resumes_from_its_checkpoint(tmp_path):
    def train(checkpoint, stop_at=None):
        torch.manual_seed(0)
        net, calls = torch.nn.Linear(16, 16), []

        def loss():
            calls.append(1)
            if len(calls) == stop_at:
                raise KeyboardInterrupt
            return (net(torch.eye(16)) - 1).square().mean()

        optimise(net, loss, SAVE_EVERY + 20, checkpoint, 4e-3)
        return net.weight.detach(), len(calls)

    with pytest.raises(KeyboardInterrupt):
        train(Checkpoint(tmp_path), SAVE_EVERY + 5)
    resumed, calls = train(Checkpoint(tmp_path))
    assert calls == 20 and torch.equal(resumed, train(Checkpoint())[0])


def test_training_uses_one_thread_so_that_parallel_jobs_do_not_fight():
    net = torch.nn.Linear(16, 16)
    threadpool_limits(2)
    optimise(net, lambda: net(torch.eye(16)).sum(), 1, Checkpoint(), 4e-3)
    assert {pool["num_threads"] for pool in threadpool_info()} == {1}


def test_the_train_command_makes_models_that_run(rows, tmp_path, monkeypatch):
    monkeypatch.setenv("ATTENNKF_JOBS", "1")
    sizes = "--episodes", 4, "--views", 1, "--contact-steps", 150, "--steps", 10
    recorded = RELEASED / "log.csv", "--reference", RELEASED / "truth.tum"
    assert cli("train", *recorded, "--data", tmp_path / "data", "--out", tmp_path, *sizes) is None
    out = run(rows, contact_model=str(tmp_path / "contact.onnx"), compensator_model=str(tmp_path / "attennc.onnx"))[2]
    contact = output.CONTACTS
    assert np.isfinite(out).all() and (out[:, contact] == run(rows)[2][:, contact]).mean() > 0.8
    study = "train", "--ablation", "uniform", "--seed", 5, "--data", tmp_path / "data", *sizes
    assert cli(*study) is None and [path.name for path in (tmp_path / "data/study").iterdir()] == ["uniform-5.onnx"]


@pytest.mark.parametrize(
    ("edited", "stale"),
    [
        ("training/networks.py", [False, False, True]),
        ("core/filter/feet.py", [False, True, True]),
        ("sim/ground.py", [True, True, True]),
    ],
)
def test_a_change_of_code_makes_stale_only_what_depends_on_it(tmp_path, edited, stale):
    shutil.copytree(Path(attennkf_ros.__file__).parent, tmp_path / "attennkf_ros", ignore=lambda *_: ["__pycache__"])
    code = """
from attennkf_ros.sim import episode, store
from attennkf_ros.training import pipeline
recipe = pipeline.Recipe(pipeline.Path("data"), pipeline.Path("attennkf_ros/errors.py"))
print(store.code_digest(episode.run_episode), recipe.feature_cache, recipe.checkpoints())
"""

    def keys():
        command, environment = [sys.executable, "-c", code], os.environ | {"PYTHONPATH": str(tmp_path)}
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).split()

    before = keys()
    with (tmp_path / "attennkf_ros" / edited).open("a") as file:
        file.write("EDITED = True\n")
    assert [old != new for old, new in zip(before, keys(), strict=True)] == stale
