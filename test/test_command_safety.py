"""No command loses an input, leaves a stale result, or answers odd settings with a traceback."""

import shutil
import subprocess
import sys

import pytest
from golden import RELEASED
from helpers import cli

LOG, TRUTH = RELEASED / "log.csv", RELEASED / "truth.tum"


@pytest.mark.parametrize(
    ("name", "source", "arguments"),
    [
        ("estimates.csv", LOG, ["replay", "{}"]),
        ("odom.tum", TRUTH, ["replay", LOG, "--poses", "{}"]),
        ("learned.yaml", RELEASED / "settings.yaml", ["replay", LOG, "--config", "{}"]),
        ("calibrated.yaml", RELEASED / "settings.yaml", ["calibrate", LOG, "--distance", 5, "--config", "{}"]),
        ("scores.csv", TRUTH, ["score", LOG, "--reference", TRUTH, "--trajectory", "other", "{}"]),
    ],
)
def test_an_input_is_never_replaced_even_with_overwrite(tmp_path, name, source, arguments):
    path = shutil.copyfile(source, tmp_path / name)
    assert "is an input" in cli(
        *(path if part == "{}" else part for part in arguments), "--out", tmp_path, "--overwrite"
    )
    assert path.read_bytes() == source.read_bytes()


def test_a_rerun_without_poses_leaves_no_result_of_the_earlier_run(tmp_path):
    assert cli("replay", LOG, "--poses", TRUTH, "--out", tmp_path) is None
    assert cli("replay", LOG, "--out", tmp_path, "--overwrite") is None
    assert not {"learned.yaml", "odom_map.tum"} & {path.name for path in tmp_path.iterdir()}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("compensator_model: ~models/x.onnx", "does not exist"),
        ("urdf: ~robots/x.urdf", "x.urdf"),
        ("compensate: !!bool maybe", "not valid YAML"),
        ("mass: !!map [1]", "not valid YAML"),
        ("mass: !!timestamp 3", "not valid YAML"),
        ("mass: " + "9" * 400, "must be a number"),
        ("".join(f"k{k}: 1\n" for k in (*range(20_000), 19_999)), "k19999 is set twice"),
    ],
    ids=range(7),
)
def test_odd_settings_get_one_line(tmp_path, text, cause):
    (tmp_path / "s.yaml").write_text(text)
    error = cli("replay", LOG, "--config", tmp_path / "s.yaml", "--out", tmp_path / "out")
    assert cause in error and "\n" not in error and len(error) < 400


def test_a_variant_may_be_a_file_that_a_node_saved_and_a_bad_reference_names_its_log(tmp_path):
    (tmp_path / "saved.yaml").write_text("source: low_state\nstride_scale: 1.02")
    assert cli("score", LOG, "--reference", TRUTH, "--segment", 0.5, "--variant", "v", tmp_path / "saved.yaml") is None
    (tmp_path / "bad.tum").write_text("0 0 0 0 0 0 0 1")
    other = shutil.copyfile(LOG, tmp_path / "other.csv")
    assert "other.csv" in cli("score", LOG, other, "--reference", TRUTH, tmp_path / "bad.tum")


def python(code, **options):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, **options)


def test_an_old_python_is_told_what_to_do_in_one_line():
    result = python("import sys, importlib.metadata; sys.version_info = (3, 8, 10); import attennkf_ros")
    assert result.returncode and result.stderr.count("\n") == 1 and "this is 3.8" in result.stderr


def test_it_imports_beside_the_old_coverage_that_colcon_brings(tmp_path):
    (tmp_path / "coverage.py").write_text("")  # what matters of 6.2: it has no `types`
    (tmp_path / "coverage-6.2.dist-info").mkdir()
    (tmp_path / "coverage-6.2.dist-info/METADATA").write_text("Name: coverage\nVersion: 6.2\n")
    assert python("import attennkf_ros, coverage", cwd=tmp_path).returncode == 0
