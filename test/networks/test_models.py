"""Model files: what they ask for, what they record, and what is refused."""

import json
from dataclasses import replace

import numpy as np
import onnx
import pytest
import torch
from golden import RELEASED, RELEASED_2, RELEASED_3
from helpers import run

from attennkf_ros import Config, Estimator
from attennkf_ros.core import output
from attennkf_ros.core.compensator import answer, choice
from attennkf_ros.core.compensator.features import FEATURES
from attennkf_ros.core.filter import contact
from attennkf_ros.errors import ModelError
from attennkf_ros.networks import trained_filter
from attennkf_ros.networks.models import contact_network
from attennkf_ros.networks.runtime import shipped
from attennkf_ros.offline.replay.trace import trace
from attennkf_ros.training.architecture import Architecture
from attennkf_ros.training.export import export_compensator, load_compensator
from attennkf_ros.training.fine_tune import fine_tune
from attennkf_ros.training.networks import AttenNC
from attennkf_ros.training.stages import answers, normalise_for

SHIPPED = shipped("models", "attennc.onnx")
SUBSET = [name for name in reversed(FEATURES) if "give_velocity" not in name and "accel_bias" not in name]
SMALL = Architecture(
    leg_inputs=[name for name in Architecture.leg_inputs if f"FR_{name}" in SUBSET],
    foot_latent=20,
    slip_latent=6,
    key_size=4,
    error_latent=10,
    history=28,
)
OLD_MODELS = [RELEASED / "fine_tuned.onnx", RELEASED_2 / "attennc.onnx"]


def edited(source, path, **changes):
    """A copy of a model with other metadata."""
    model = onnx.load(source)
    model.metadata_props[0].value = json.dumps(json.loads(model.metadata_props[0].value) | changes)
    onnx.save(model, path)
    return str(path)


@pytest.fixture(scope="module")
def frames(walk):
    return trace(walk[0], Config()).frames


@pytest.fixture(scope="module")
def small(frames, tmp_path_factory):
    """An untrained model of other sizes, which asks for fewer features, in another order."""
    torch.manual_seed(0)
    net = AttenNC(SMALL, SUBSET)
    normalise_for(net, [frames])
    export_compensator(net, path := tmp_path_factory.mktemp("small") / "small.onnx", Config())
    return path


@pytest.mark.parametrize("path", OLD_MODELS)
def test_a_model_of_an_older_format_keeps_its_gate(path, frames):
    def confidence(inputs):
        estimator, found = Estimator(compensator_model=str(path)), []
        for frame in inputs:
            estimator.state.window.values[:] = frame
            estimator.run_compensator()
            found.append(estimator.compensator.errors[answer.CONFIDENCE])
        return np.mean(found[200:])

    assert confidence(frames) > 0.5 > 0.05 > confidence(np.random.default_rng(0).permuted(frames * 3, axis=0))


@pytest.mark.parametrize("path", [*OLD_MODELS, RELEASED_3 / "attennc.onnx"])
def test_a_model_of_an_older_format_says_that_it_cannot_be_fine_tuned(path):
    with pytest.raises(ModelError, match="runs but cannot be fine-tuned"):
        load_compensator(path)


@pytest.mark.parametrize("changes", [{"gate": "AAAA"}, {"gate": None}, {"features": FEATURES[:20]}])
def test_an_older_model_with_a_damaged_gate_is_refused(tmp_path, changes):
    with pytest.raises(ModelError, match="damaged"):
        Estimator(compensator_model=edited(OLD_MODELS[1], tmp_path / "m.onnx", **changes))


def test_a_stored_model_runs_on_the_noise_settings_that_it_was_trained_on_unless_they_are_set():
    config = Estimator(compensator_model=str(RELEASED_3 / "attennc.onnx"), foot_noise=0.004).config
    assert (config.accel_noise, config.expected_slip_gain, config.foot_noise) == (0.11, 0.0, 0.004)


def test_a_contact_model_that_expects_no_slip_leaves_the_feet_trusted(rows, tmp_path):
    model = onnx.load(shipped("models", "contact.onnx"))
    model.graph.output.pop()  # as format 1 had it
    onnx.save(model, tmp_path / "c.onnx")
    found = run(rows[:3000], contact_model=str(tmp_path / "c.onnx"))[1].position
    np.testing.assert_array_equal(found, run(rows[:3000], expected_slip_gain=0.0)[1].position)
    assert np.abs(found - run(rows[:3000])[1].position).max() > 1e-3


def test_a_model_is_given_the_features_that_it_asks_for(small, frames):
    estimator, actual = Estimator(compensator_model=str(small)), []
    model, window = estimator.compensator, estimator.state.window
    for each in frames[:100]:
        window.values[:] = each
        model.run()
        choice.add_to_answer(window.choice, window.values, model.errors)
        actual.append(model.errors[: answer.CONFIDENCE].copy())
    np.testing.assert_allclose(actual, answers(load_compensator(small), frames[:100]), atol=5e-3)
    assert model.attention.shape == (SMALL.history, 5) and model.attention.sum() == pytest.approx(1, abs=1e-4)


def test_a_contact_model_too_is_given_its_features_by_name(tmp_path):
    backwards = edited(shipped("models", "contact.onnx"), tmp_path / "c.onnx", features=contact.FEATURES[::-1])
    window = np.random.default_rng(0).normal(0, 0.2, (4, contact.WINDOW, contact.WIDTH)).astype("f4")
    usual, gathered = np.zeros((2, 3, 4), "f4")
    contact_network(Config(), window, usual[0], usual[1:]).run()
    contact_network(Config(contact_model=backwards), window[..., ::-1].copy(), gathered[0], gathered[1:]).run()
    assert usual.any() and (usual == gathered).all()


def test_fine_tuning_keeps_a_models_features_and_sizes_and_records_the_filter(small, walk, tmp_path):
    config, path = Config(compensator_model=str(small), accel_noise=0.3), tmp_path / "tuned.onnx"
    fine_tune([walk], config, path, steps=3)
    before, after = load_compensator(small), load_compensator(path)
    assert (after.features, after.architecture) == (SUBSET, SMALL)
    assert not torch.equal(before.embed.weight, after.embed.weight)
    tuned = Estimator(replace(config, compensator_model=str(path)))
    assert not tuned.compensator.notes and tuned.run(walk[0][:3000])[:, output.CONFIDENCE].max() > 0
    assert "accel_noise 0.3 (now" in Estimator(compensator_model=str(path), accel_noise=0.1).compensator.notes[0]


@pytest.mark.parametrize(
    "settings",
    [{}, {"foot_radius": 0.037, "imu_rpy": (0.02, 0, 0), "joint_delay": 0.01}, {"accel_noise": 0.08}],
    ids=["defaults", "a calibration", "a slight change"],
)
def test_the_filter_that_a_model_knows_gives_no_warning(settings, caplog):
    assert Estimator(**settings).compensator.notes == [] and not caplog.records


def test_another_filter_is_noticed(monkeypatch, caplog):
    monkeypatch.setattr(trained_filter, "FILTER_REVISION", 99)
    revision, settings = notes = Estimator(slip_gain=0.0, foot_noise=0.05).compensator.notes
    assert "revision 4 of the filter, not 99" in revision and caplog.messages == notes
    assert "foot_noise 0.0018 (now 0.05), slip_gain 0.25 (now 0)" in settings


def test_a_recorded_setting_that_no_longer_exists_is_ignored(small, tmp_path):
    recorded = {"revision": trained_filter.FILTER_REVISION, "settings": {"retired": 1.0}}
    assert not Estimator(compensator_model=edited(small, tmp_path / "m.onnx", filter=recorded)).compensator.notes


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"format_version": 5}, "format_version 5, and this release reads 1 to 4"),
        ({"format_version": 1}, "damaged"),
        ({"kind": "contact"}, "kind"),
        ({"rate_hz": 25}, "rate_hz"),
        ({"features": ["height", *SUBSET[1:]]}, "does not offer: 'height'$"),
        ({"features": SUBSET[:2] * 2}, "different names"),
        ({"features": None}, "different names"),
        ({"features": SUBSET[1:]}, "does not have the inputs"),
        ({"filter": {"revision": 1, "settings": {"foot_noise": "low"}}}, "filter cannot be read"),
        ({"robot": "a1"}, "trained for a1"),
    ],
)
def test_a_model_that_does_not_fit_is_refused_by_name(small, tmp_path, changes, cause):
    with pytest.raises(ModelError, match=cause):
        Estimator(compensator_model=edited(small, tmp_path / "m.onnx", **changes))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"network": "InNKF"}, "only AttenNC can be fine-tuned"),
        ({"architecture": vars(SMALL) | {"key_size": 19}}, "architecture does not fit"),
        ({"architecture": vars(SMALL) | {"key_size": 10**9}}, "architecture does not fit"),
    ],
)
def test_a_model_that_cannot_be_fine_tuned_is_refused(small, tmp_path, changes, cause):
    edited(small, tmp_path / "m.onnx", **changes)
    with pytest.raises(ModelError, match=cause):
        load_compensator(tmp_path / "m.onnx")
