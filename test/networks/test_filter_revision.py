"""A compensator has learnt one filter's errors, so a change of filter must raise FILTER_REVISION."""

from dataclasses import fields

from golden import RELEASED, departures, summary

from attennkf_ros import Config
from attennkf_ros.core import sample
from attennkf_ros.core.compensator.features import FEATURES
from attennkf_ros.networks.trained_filter import FILTER_REVISION, FILTER_SETTINGS
from attennkf_ros.offline.logs.log import Log
from attennkf_ros.offline.replay.trace import trace

TOLERANCE = 0.005


def changed_features(config, record=False):
    rows = Log(RELEASED / "log.csv").load()
    inputs = {"complete": rows, "bare at 100 Hz": sample.without(rows[::2], "dq", "tau", "force")}
    summaries = {
        f"{kind}: {name}": summary(column)
        for kind, samples in inputs.items()
        for name, column in zip(FEATURES, trace(samples, config).frames.T, strict=True)
    }
    return departures(f"features-revision-{FILTER_REVISION}", summaries, TOLERANCE, record)


def test_the_features_are_those_of_this_filter_revision(pytestconfig):
    assert not changed_features(Config(), pytestconfig.getoption("--record-golden")), (
        "the filter has changed: raise FILTER_REVISION, then run `pytest test/networks --record-golden`"
    )


def test_a_small_change_of_filter_is_noticed():
    assert changed_features(Config(foot_noise=1.1 * Config().foot_noise))


def test_the_recorded_settings_exist():
    assert set(FILTER_SETTINGS) <= {item.name for item in fields(Config)}
