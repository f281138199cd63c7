from dataclasses import replace

import numpy as np
import pytest
import torch
from golden import RELEASED
from helpers import cli, run
from scipy.spatial.transform import Rotation
from threadpoolctl import threadpool_info, threadpool_limits

from attennkf_ros import Config, Estimator
from attennkf_ros.core import output
from attennkf_ros.core.compensator.features import WIDTH
from attennkf_ros.networks.runtime import shipped
from attennkf_ros.sim.episode import Episode
from attennkf_ros.sim.logs import simulate
from attennkf_ros.study import networks as rivals
from attennkf_ros.tools.scoreboard import Walk
from attennkf_ros.tools.trace import contact_logits, contact_windows, trace
from attennkf_ros.tools.trajectory import turned
from attennkf_ros.training import networks
from attennkf_ros.training.contact_net import ContactNet
from attennkf_ros.training.data import SPAN, label, own_scale
from attennkf_ros.training.export import export_compensator, export_contact, load_compensator
from attennkf_ros.training.fast_layers import Dense, run_gru
from attennkf_ros.training.gate import gated
from attennkf_ros.training.loop import SAVE_EVERY, Checkpoint, optimise
from attennkf_ros.training.recorded import recorded_examples


@pytest.fixture(scope="module")
def example(walk):
    return label(trace(walk[0], Config()), walk[1], 1.0)


def streamed(path, frames):
    estimator, outputs = Estimator(compensator_model=str(path)), []
    for frame in frames:
        estimator.state.frames.frame[:] = frame
        estimator.run_compensator()
        outputs.append(estimator.compensator.errors.copy())
    return np.array(outputs)


@pytest.mark.parametrize(
    "make",
    [
        None,
        networks.AttenNC,
        rivals.Concatenation,
        rivals.SelfAttention,
        rivals.RawVelocity,
        rivals.on_slip_level,
        rivals.InNKF,
    ],
)
def test_onnx_streaming_equals_pytorch_on_the_whole_sequence(example, tmp_path, make):
    torch.manual_seed(0)
    path, frames = shipped("models", "attennc.onnx"), example[:, :WIDTH]
    net, calibration = load_compensator(path)
    if make:
        net, path = make(), tmp_path / "model.onnx"
        export_compensator(net, calibration, path, Config())
    with torch.no_grad():
        outputs = net(net.normalised(torch.from_numpy(frames))[:, None], networks.blank_memory(net, 1))[0]
    expected, actual = networks.in_si_units(outputs[:, 0]).numpy(), streamed(path, frames)
    np.testing.assert_allclose(actual[:, :8], expected[:, :8], atol=1e-4)
    np.testing.assert_allclose(actual[:, 8:], expected[:, 8:], atol=2e-3)
    assert np.abs(actual[:, :8]).max() > 1e-3


def test_the_estimator_applies_what_training_calibrated(walk):
    traced, estimator, climbs, applied = trace(walk[0], Config()), Estimator(), [], []
    for row in walk[0]:
        state = estimator.state
        due = state.frame_is_new
        estimator.run(row[None])
        if due:
            climbs.append((0, 0, state.vertical.shortfall_m_s))
            applied.append((state.gate.correction.copy(), estimator.estimate))
    frames, settled = traced.frames[: len(climbs)], slice(400, None)  # only the estimator holds back while it starts up
    expected = gated(*load_compensator(shipped("models", "attennc.onnx")), [frames])["correction"]
    for name in expected.dtype.names:
        found = np.array([correction[name] for correction, _ in applied])
        np.testing.assert_allclose(found[settled], expected[name][settled], atol=3e-4, rtol=3e-3, err_msg=name)
    added = np.array([each.velocity_world - each.raw.velocity_world for _, each in applied])
    yaw = Rotation.from_quat([each.raw.orientation for _, each in applied]).as_euler("ZYX")[:, 0]
    np.testing.assert_allclose((turned(added, -yaw) - climbs)[settled], expected["velocity_m_s"][settled], atol=3e-4)
    assert np.abs(added[settled, 2]).mean() > 0.01


@pytest.mark.parametrize("seed", range(3))
def test_the_fast_layers_equal_torchs_in_value_and_gradient(seed):
    torch.manual_seed(seed)
    dense, gru = Dense(5, 7), torch.nn.GRU(7, 9)
    x, state, weight = torch.randn(20, 3, 5, requires_grad=True), torch.randn(3, 9), torch.randn(20, 3, 9)
    ours = run_gru(gru, dense(3 * x), state)
    theirs = gru(torch.nn.functional.linear(3 * x, dense.weight, dense.bias), state[None])[0]
    inputs = [x, *dense.parameters(), *gru.parameters()]
    results = ([y, *torch.autograd.grad((y * weight).sum(), inputs)] for y in (ours, theirs))
    torch.testing.assert_close(*results, atol=2e-3, rtol=1e-3)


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


def test_the_correction_fades_on_unfamiliar_input(example):
    frames, model = example[:, :WIDTH], load_compensator(shipped("models", "attennc.onnx"))
    strange = np.random.default_rng(0).permuted(frames * 3, axis=0)
    familiar, faded = (gated(*model, [x])["correction"]["confidence"][200:] for x in (frames, strange))
    assert familiar.mean() > 0.8 > 0.05 > faded.mean()


def test_the_drift_labels_sum_to_the_filters_height_error(walk, example):
    raw = run(walk[0])[1]
    error_m = np.diff((walk[1].at(raw.t).position - raw.position)[[0, -1], 2])[0]
    assert (example[:, SPAN - 1] * example[:, SPAN]).sum() == pytest.approx(error_m, abs=0.01)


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
