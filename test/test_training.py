import numpy as np
import pytest
import torch
from helpers import cli, run
from scipy.signal import lfilter

from attennkf_ros import Config, Estimator, estimate
from attennkf_ros.compensator import residual
from attennkf_ros.compensator.runtime import shipped
from attennkf_ros.evaluation.trace import contact_logits, contact_windows, trace
from attennkf_ros.training import networks
from attennkf_ros.training.contact_net import ContactNet
from attennkf_ros.training.data import SPAN, label
from attennkf_ros.training.export import export_compensator, export_contact, load_compensator
from attennkf_ros.training.gate import SIGNIFICANCE, Gated
from attennkf_ros.training.loop import SAVE_EVERY, Checkpoint, optimise
from attennkf_ros.training.stages import ERROR_UNITS


@pytest.fixture(scope="module")
def example(walk):
    return label(trace(walk[0], Config()), walk[1])


def streamed(path, frames):
    estimator, outputs = Estimator(compensator_model=str(path)), []
    for frame in frames:
        estimator.state["frames"]["frame"] = frame
        estimator.run_compensator()
        outputs.append(estimator.state["residual"]["output"].copy())
    return np.array(outputs)


@pytest.mark.parametrize("variant", ["shipped", *networks.VARIANTS])
def test_onnx_streaming_equals_pytorch_on_the_whole_sequence(example, tmp_path, variant):
    torch.manual_seed(0)
    path = shipped("models", "attennc.onnx")
    gated = load_compensator(path)
    if variant != "shipped":
        gated, path = Gated(networks.make_network(variant)), tmp_path / "model.onnx"
        gated.learn_familiar([example])
        export_compensator(gated, path)
    outputs, power = gated.observe(example)
    confidence = gated.confidence(gated.doubts(power, outputs[:, 8:]))
    mean = lfilter([0.02], [1, -0.98], outputs[:, 5:7], axis=0)
    z = np.linalg.norm(mean, axis=1, keepdims=True) / np.sqrt(
        2 * np.exp(outputs[:, 11:13].numpy().sum(1, keepdims=True))
    )
    withheld = torch.from_numpy(1 / (1 + (z / SIGNIFICANCE) ** 4))
    outputs[:, 2:4] -= withheld * torch.from_numpy(mean)
    outputs[:, 5:7] *= 1 - withheld
    actual = streamed(path, example[:, : power.shape[1]])
    np.testing.assert_allclose(actual[:, :8], (outputs[:, :8] * ERROR_UNITS * confidence).numpy(), atol=1e-4)
    assert np.abs(actual[:, :8]).max() > 1e-3


def test_the_contact_export_equals_pytorch(rows, tmp_path):
    torch.manual_seed(0)
    net = ContactNet()
    net.spread += torch.rand(12)
    net.mean += torch.rand(12)
    export_contact(net, tmp_path / "c.onnx")
    expected = net(torch.from_numpy(contact_windows(rows, Config())[0])).detach().numpy()
    np.testing.assert_allclose(
        contact_logits(rows, Config(contact_model=str(tmp_path / "c.onnx"))), expected, atol=1e-5
    )


def test_the_correction_fades_on_unfamiliar_input(example):
    frames = example[:, : SPAN - 8]
    strange = np.random.default_rng(0).permuted(frames * 3, axis=0)
    familiar, faded = (streamed(shipped("models", "attennc.onnx"), x)[200:] for x in (frames, strange))
    assert familiar[:, residual.CONFIDENCE].mean() > 0.8 > 0.05 > faded[:, residual.CONFIDENCE].mean()


def test_the_drift_labels_sum_to_the_filters_height_error(walk, example):
    raw = run(walk[0])[1]
    error_m = np.diff((walk[1].at(raw.t).position - raw.position)[[0, -1], 2])[0]
    assert (example[:, SPAN - 1] * example[:, SPAN]).sum() == pytest.approx(error_m, abs=0.01)


def test_training_resumes_from_its_checkpoint(tmp_path):
    def train(checkpoint, stop_at=None):
        torch.manual_seed(0)
        net, calls = torch.nn.Linear(16, 16), []

        def loss():
            calls.append(1)
            if len(calls) == stop_at:
                raise KeyboardInterrupt
            return (net(torch.eye(16)) - 1).square().mean()

        optimise(net, loss, SAVE_EVERY + 20, checkpoint)
        return net.weight.detach(), len(calls)

    with pytest.raises(KeyboardInterrupt):
        train(Checkpoint(tmp_path), SAVE_EVERY + 5)
    resumed, calls = train(Checkpoint(tmp_path))
    assert calls == 20 and torch.equal(resumed, train(Checkpoint())[0])


def test_the_train_command_makes_models_that_run(rows, tmp_path, monkeypatch):
    monkeypatch.setenv("ATTENNKF_JOBS", "1")
    sizes = "--episodes", 4, "--views", 1, "--contact-steps", 150, "--steps", 10
    assert cli("train", "--data", tmp_path / "data", "--out", tmp_path, *sizes) is None
    out = run(rows, contact_model=str(tmp_path / "contact.onnx"), compensator_model=str(tmp_path / "attennc.onnx"))[2]
    contact = slice(estimate.CONTACT, estimate.SLIP)
    assert np.isfinite(out).all() and (out[:, contact] == run(rows)[2][:, contact]).mean() > 0.8
