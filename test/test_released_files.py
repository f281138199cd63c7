"""What users made with a released commit still opens whole, and still works."""

import json
from dataclasses import replace

import numpy as np
import pytest
import yaml
from golden import RELEASED, RELEASED_2, RELEASED_3
from helpers import cli

from attennkf_ros import Config, Estimator
from attennkf_ros.config import make_configs
from attennkf_ros.core import output
from attennkf_ros.offline.scoring.metrics import position_error
from attennkf_ros.offline.trajectory import Trajectory
from attennkf_ros.settings.file import read_settings
from attennkf_ros.sim.episode import Episode, run_episode
from attennkf_ros.sim.logs import sensed
from attennkf_ros.sim.splits import USER_SEEDS

SETTINGS_FILES = ["settings.yaml", "calibrated.yaml", "fine_tuned.yaml", "../0436cf3/settings.yaml"]
RETIRED = {"slip_speed", "slip_noise"}  # a file may still hold these


def config_of(name):
    return make_configs(read_settings(RELEASED / name))[0]


@pytest.fixture(scope="module")
def like_the_tuning_walk():
    """Another walk, with the gait, the kind of ground and the sensors that fine_tuned.onnx was tuned on."""
    tuned_on = Episode(USER_SEEDS + 3, "soft", "bound", duration_s=30)
    truth = run_episode(replace(tuned_on, seed=USER_SEEDS + 4))
    return sensed(truth, tuned_on), Trajectory.from_truth(truth)


def assert_no_harm(config, rows, reference):
    estimator = Estimator(config)
    out = estimator.run(rows)
    odom_m, raw_m = (
        position_error(reference, Trajectory.from_estimates(out, block), 2.0)
        for block in (output.CORRECTED, output.RAW)
    )
    assert odom_m <= 1.05 * raw_m + 0.005
    assert out[:, output.CONFIDENCE].mean() > 0.5  # a model that has faded out would do no harm either
    assert all("of the filter" in note for note in estimator.compensator.notes)


@pytest.mark.parametrize("name", SETTINGS_FILES)
def test_every_stored_setting_arrives(name):
    stored = yaml.safe_load((RELEASED / name).read_text())["/**"]["ros__parameters"]
    if stored.get("compensator_model"):
        stored["compensator_model"] = str(RELEASED.resolve() / stored["compensator_model"])
    loaded = {
        key: value for group in make_configs(read_settings(RELEASED / name)) for key, value in vars(group).items()
    }
    for key in stored.keys() - RETIRED:
        assert loaded[key] == (tuple(stored[key]) if isinstance(stored[key], list) else stored[key]), key


@pytest.mark.parametrize("name", SETTINGS_FILES)
def test_the_stored_log_replays_with_them(name, tmp_path):
    assert cli("replay", RELEASED / "log.csv", "--config", RELEASED / name, "--out", tmp_path) is None
    walked_m, true_m = (
        np.linalg.norm(np.diff(np.loadtxt(path)[[0, -1], 1:3], axis=0))
        for path in (tmp_path / "odom.tum", RELEASED / "truth.tum")
    )
    assert walked_m == pytest.approx(true_m, rel=0.15)


@pytest.mark.parametrize("name", ["calibrated.yaml", "fine_tuned.yaml"])
def test_they_do_no_harm(name, like_the_tuning_walk):
    assert_no_harm(config_of(name), *like_the_tuning_walk)


def test_the_models_of_format_2_run_and_do_no_harm(like_the_tuning_walk):
    models = {"compensator_model": "attennc.onnx", "contact_model": "contact.onnx"}
    assert_no_harm(Config(**{key: str(RELEASED_2 / name) for key, name in models.items()}), *like_the_tuning_walk)


@pytest.mark.parametrize("contact", ["", str(RELEASED_3 / "contact.onnx")], ids=["today's contact", "its own"])
def test_a_compensator_of_format_3_still_corrects_slip(contact):
    episode = Episode(2_000_500, "ice", "stiff_trot", duration_s=12, severity=0, straight=True, friction=0.12)
    truth = run_episode(episode)
    estimator = Estimator(compensator_model=str(RELEASED_3 / "attennc.onnx"), contact_model=contact)
    out, true = estimator.run(sensed(truth, episode, 250)), Trajectory.from_truth(truth)
    odom_m, raw_m = (
        position_error(true, Trajectory.from_estimates(out, block), 1.0) for block in (output.CORRECTED, output.RAW)
    )
    assert odom_m < 0.6 * raw_m and estimator.config.foot_noise == 0.005


@pytest.mark.parametrize("name", ["learned.yaml", "replay_settings.yaml"])
def test_the_settings_that_replay_wrote_arrive_and_give_the_same_walk(name, tmp_path):
    stored = yaml.safe_load((RELEASED_2 / name).read_text())["/**"]["ros__parameters"]
    assert make_configs(read_settings(RELEASED_2 / name))[0].foot_radius == stored["foot_radius"]
    assert cli("replay", RELEASED / "log.csv", "--config", RELEASED_2 / name, "--out", tmp_path) is None
    then, now = ((folder / "estimates.csv").read_text().splitlines() for folder in (RELEASED_2, tmp_path))
    assert now[0].startswith(then[0])
    np.testing.assert_allclose(*(np.array(lines[-1].split(",")[:3], float) for lines in (then, now)), atol=0.1)


def test_metrics_json_keeps_every_key(tmp_path):
    def kinds(tree, prefix=""):
        found = {(prefix + key, type(value)) for key, value in tree.items()}
        return found.union(*(kinds(value, f"{prefix}{key}.") for key, value in tree.items() if isinstance(value, dict)))

    options = "--reference", RELEASED / "truth.tum", "--segment", 0.5, "--out", tmp_path
    assert cli("evaluate", RELEASED / "log.csv", *options) is None
    then, now = (kinds(json.loads((folder / "metrics.json").read_text())) for folder in (RELEASED, tmp_path))
    assert ("odom.re_pos_m", float) in then and then <= now
