"""Commands that read a user's log. Heavy modules are imported only by the command that needs them."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from attennkf_ros.cli.options import (
    Args,
    add_out,
    add_settings,
    check_out,
    command,
    log_of,
    logs_of,
    progress_bar,
    within,
)
from attennkf_ros.config import make_configs
from attennkf_ros.errors import ConfigError, LogError
from attennkf_ros.offline.logs.log import Log
from attennkf_ros.offline.replay.files import OUTPUTS, POSE_OUTPUTS, replay_to_files
from attennkf_ros.research.baseline_names import BASELINES
from attennkf_ros.settings.file import gather_settings, settings_text
from attennkf_ros.system.files import write_text

if TYPE_CHECKING:
    from attennkf_ros.offline.scoring.scoreboard import Walk
    from attennkf_ros.offline.trajectory import Trajectory

REFERENCE_HELP = "a TUM, EuRoC, Motive or Vicon file (FILE:BODY), a pose or odometry topic of the bag, or /tf:CHILD"
FIT_MOUNT_HELP = "fit the marker's yaw (3 deg) and offset (0.5 m)"
OFFSET: dict[str, Any] = {
    "type": within(float, -4e9, 4e9),
    "metavar": "SECONDS",
    "help": "add this to the reference's stamps, and search for no other offset",
}
NOT_RECOMMENDED = 3  # exit status


def replay(args: Args) -> None:
    """Run the estimator over a log, and write odom.tum, odom_raw.tum, estimates.csv and the settings used."""
    names = [*OUTPUTS, *(POSE_OUTPUTS if args.poses else ())]
    check_out(args, *OUTPUTS, *POSE_OUTPUTS)
    log, poses = log_of(args, *args.logs, robot=args.robot), None
    if args.poses:
        from attennkf_ros.offline.reference.check import check_poses
        from attennkf_ros.offline.reference.loading import load_reference
        from attennkf_ros.offline.replay.recording import record
        from attennkf_ros.offline.replay.run import Replay

        offset_s = make_configs(log.settings)[0].pose_time_offset
        written = load_reference(args.poses, log, offset_s if "pose_time_offset" in log.settings else None)
        with progress_bar("checking poses") as progress:
            poses = check_poses(written, record(Replay.of(log), log.chunks(progress)).complete_rows(), args.poses)
        poses = poses.earlier(offset_s)  # the estimator adds it itself
    with progress_bar("replay") as progress:
        notes = replay_to_files(log, args.out, progress, poses, args.pose_delay)
    for name in set(POSE_OUTPUTS) - set(names):  # an earlier run's, which would pass for this one's
        (args.out / name).unlink(missing_ok=True)
    print(*notes, f"wrote {', '.join(str(args.out / name) for name in names)}", sep="\n")


def evaluate(args: Args) -> None:
    """Judge a log, name the cause of any fault, and write report.html and metrics.json."""
    from attennkf_ros.offline.report.assessment import Options
    from attennkf_ros.offline.report.page import METRICS, PAGE, write_report

    check_out(args, PAGE, METRICS)
    log = log_of(args, *args.logs, robot=args.robot)
    options = Options(args.segment, args.fit_mount, args.align, args.reference_offset)
    with progress_bar("evaluate") as progress:
        results, refusal = write_report(log, args.reference or "", args.out, options, progress)
    print(f"verdict: {results['verdict']}")
    for name in ("odom", "odom_raw") if "odom" in results else ():
        total_m, vertical_m = results[name]["re_pos_m"], results[name]["re_vertical_m"]
        print(f"/{name}: RE_pos {total_m:.3f} m (vertical {vertical_m:.3f} m) per {args.segment:g} m")
    for finding in results["findings"]:
        print(f"{'note' if finding['severity'] == 'note' else 'finding'}: {finding['text']} {finding['remedy']}")
    print(*results["health"], f"wrote {args.out / PAGE}", sep="\n")
    if refusal:
        raise LogError(refusal)


def score(args: Args) -> None:
    """Score logs against their references, or compare settings and other estimators on them, in one table."""
    from attennkf_ros.offline.reference.loading import load_reference
    from attennkf_ros.offline.scoring import comparison, paths
    from attennkf_ros.offline.scoring.metrics import SEGMENT_M
    from attennkf_ros.offline.scoring.scoreboard import score_table
    from attennkf_ros.research.baselines import run_baseline

    if not (args.variant or args.trajectory or args.baseline or args.out or args.segment):
        print(score_table(walks_of(args)), end="")
        return
    logs = logs_of(args)
    names = [
        *comparison.OWN,
        *(BASELINES[name] for name in dict.fromkeys(args.baseline)),
        *(name for name, *_ in args.variant + args.trajectory),
    ]
    if len(set(names)) < len(names):
        raise ConfigError(f"each --variant and --trajectory needs a name of its own, but they are {', '.join(names)}")
    if any(len(files) != len(logs) for _, *files in args.trajectory):
        raise ConfigError("--trajectory takes a name, and then one file for each log, in the same order")
    path_files = paths.path_files(_names(logs), names)
    if args.out:
        check_out(args, "scores.md", "scores.csv", paths.FIGURE, *path_files)
    rivals = [
        {BASELINES[name]: partial(run_baseline, name) for name in args.baseline}
        | {name: _variant(log, parts) for name, *parts in args.variant}
        | {name: load_reference(files[k], log) for name, *files in args.trajectory}
        for k, log in enumerate(logs)
    ]
    segment_m = args.segment or SEGMENT_M
    scores = comparison.compare(_walks(args, logs), rivals, segment_m)
    print(table := comparison.markdown(scores, segment_m, args.fit_mount), end="")
    if args.out:
        write_text(args.out / "scores.md", table)
        write_text(args.out / "scores.csv", comparison.csv_text(scores, segment_m, args.fit_mount))
        paths.write_paths(args.out, scores, path_files)


def _variant(log: Log, parts: list[str]) -> Any:
    """The log's settings, overridden by each settings file or KEY=VALUE in turn."""
    if not parts:
        raise ConfigError("--variant takes a name, and then settings files or KEY=VALUE")
    settings = dict(log.settings)
    for part in parts:
        is_file = "=" not in part or Path(part).is_file()
        settings |= gather_settings(Path(part), []) if is_file else gather_settings(None, [part])
    config, inputs, _ = make_configs(settings)
    usual = make_configs(log.settings)[1]
    if replace(inputs, source=usual.source) != usual:  # a node saves its source
        raise ConfigError(f"{' '.join(parts)} changes how the log is read; give that with --set or --config")
    return config


def _names(logs: list[Log]) -> list[str]:
    stems_differ = len({log.path.stem for log in logs}) == len({log.path for log in logs})
    return [log.path.stem if stems_differ else str(log.path) for log in logs]


def references_of(args: Args, logs: list[Log]) -> list["Trajectory"]:
    from attennkf_ros.offline.reference.loading import load_reference

    sources = args.reference or [str(log.path.with_suffix(".tum")) for log in logs]
    offsets_s = args.reference_offset * len(logs) if len(args.reference_offset) == 1 else args.reference_offset
    if len(offsets_s) != len(logs):
        raise ConfigError("give one --reference-offset for each log, or one for all")
    references = []
    for source, log, offset_s in zip(sources, logs, offsets_s, strict=True):
        with _naming(log, logs):
            references.append(load_reference(source, log, offset_s))
    return references


@contextmanager
def _naming(log: Log, among: list[Log]) -> Iterator[None]:
    try:
        yield
    except LogError as error:
        raise LogError(f"{log.path}: {error}" if len(among) > 1 else str(error)) from None


def _walks(args: Args, logs: list[Log]) -> list["Walk"]:
    from attennkf_ros.offline.reference.check import at_base, check_against_samples
    from attennkf_ros.offline.scoring.scoreboard import Walk

    walks = []
    for log, name, reference in zip(logs, _names(logs), references_of(args, logs), strict=True):
        config, rows, file = make_configs(log.settings)[0], log.load(), log.path.name
        with _naming(log, logs):
            checked, reading = check_against_samples(reference, rows, config, file)
        walks.append(Walk(name, rows, at_base(checked, reading, args.fit_mount, file), config, args.fit_mount))
    return walks


def walks_of(args: Args) -> list["Walk"]:
    return _walks(args, logs_of(args))


def _add_logs(parser: Any, count: str) -> None:
    parser.add_argument("logs", type=Path, nargs=count, metavar="LOG", help="CSV files or bags")
    parser.add_argument(
        "--reference", nargs="+", help=f"for each log, {REFERENCE_HELP}; by default its own name with .tum"
    )
    parser.add_argument("--reference-offset", nargs="+", default=[None], **OFFSET)
    parser.add_argument("--robot", nargs="+", default=[], help="the profile for each log, or one for all")
    add_settings(parser)


def add_walks(parser: Any, count: str) -> None:
    _add_logs(parser, count)
    parser.add_argument("--fit-mount", action="store_true", help=FIT_MOUNT_HELP)


def calibrate(args: Args) -> None:
    """Fit stride, gyro scale and bias, IMU mounting and joint delay to walks, and write calibrated.yaml."""
    from attennkf_ros.offline.calibration import fit, parameters, tape, validation

    check_out(args, "calibrated.yaml")
    logs, by_tape = logs_of(args), bool(args.distance or args.turns)
    has_references = args.reference or all(log.path.with_suffix(".tum").exists() for log in logs)
    if (args.reference or len(logs) > 1) if by_tape else not has_references:
        raise ConfigError("give either --reference, or one log with one or both of --distance and --turns")
    given, config = logs[0].settings, make_configs(logs[0].settings)[0]
    if any(make_configs(log.settings)[0] != config for log in logs):
        raise ConfigError("these logs are not all of one robot; calibrate each robot on its own, or give one --robot")
    if len({log.path.resolve() for log in logs}) < len(logs):
        raise ConfigError("a log is given twice, so it could not be held out")
    if by_tape:
        found, notes = tape.calibrate_by_tape(logs[0].load(), config, args.distance, args.turns)
        stride_scale = found.get("stride_scale", 1.0)
    else:
        walks = []
        for log, reference in zip(logs, references_of(args, logs), strict=True):
            with _naming(log, logs):
                walks.append(fit.Walk(log.load(), reference, config, log.path.name))
        found, notes, stride_scale = validation.advise(walks)
    if question := parameters.robot_in_doubt(given, stride_scale):
        raise ConfigError(f"the walk needs a stride_scale of {stride_scale:.3f}. {question}")
    print(*notes, sep="\n")
    conclude(bool(found), args.out / "calibrated.yaml", given | found)


def conclude(is_better: bool, path: Path, settings: dict[str, Any]) -> None:
    if not is_better:
        print("not recommended: it is not significantly better on the walking that was held out, so nothing is written")
        sys.exit(NOT_RECOMMENDED)
    write_text(path, settings_text(settings))
    print(f"recommended: use params_file:={path} or --config {path}")


def results(args: Args) -> None:
    """Measure the manual's figures on recorded logs, and write them into README.md and docs/results.md."""
    if not args.logs.is_dir():
        print(f"{args.logs} is absent, so the figures are left as they are")
        return
    from attennkf_ros.research.results import PAGES, measure, write_blocks

    pages = [(args.project / name).resolve(strict=True) for name in PAGES]
    blocks = measure(args.logs, partial(print, flush=True))
    for page in pages:
        write_blocks(page, blocks)
    print(f"wrote {' and '.join(map(str, pages))}")


def add_commands(commands: Any) -> None:
    measuring = command(commands, results)
    measuring.add_argument("--logs", type=Path, default=Path("../shared/data"), metavar="DIR", help="the recordings")
    measuring.add_argument("--project", type=Path, default=Path(), metavar="DIR", help="the checkout to write into")
    replaying, evaluating, calibrating = (command(commands, run) for run in (replay, evaluate, calibrate))
    for parser in (replaying, evaluating):
        parser.add_argument(
            "logs", type=Path, nargs="+", metavar="LOG", help="a CSV file, or the ROS 2 or ROS 1 bags of one walk"
        )
        parser.add_argument("--robot", default="", help="its profile, such as go2")
        add_settings(parser)
    _add_logs(calibrating, "+")
    for parser in (replaying, evaluating, calibrating):
        add_out(parser)
    add_walks(scoring := command(commands, score), "+")
    add_out(scoring, required=False)
    scoring.add_argument("--segment", type=within(float, 0.1, 1000), help="metres (default 2)")
    scoring.add_argument(
        "--baseline", nargs="+", type=str.lower, choices=BASELINES, default=[], help="other filters to run on each log"
    )
    for flag, what, meaning in (
        ("--variant", "SETTING", "other settings to compare, as files or KEY=VALUE"),
        ("--trajectory", "FILE", "another estimator's poses, or /sportmodestate: a file or topic for each log"),
    ):
        scoring.add_argument(flag, nargs="+", action="append", default=[], metavar=("NAME", what), help=meaning)
    replaying.add_argument("--poses", help=f"an outside pose to fuse into odom_map.tum: {REFERENCE_HELP}")
    replaying.add_argument(
        "--pose-delay", type=within(float, 0, 4), default=0.0, help="seconds after its stamp at which each arrives"
    )
    evaluating.add_argument("--reference", help=REFERENCE_HELP)
    evaluating.add_argument("--reference-offset", **OFFSET)
    evaluating.add_argument("--segment", type=within(float, 0.1, 1000), default=2.0, help="metres (default 2)")
    evaluating.add_argument("--fit-mount", action="store_true", help=FIT_MOUNT_HELP)
    evaluating.add_argument(
        "--align", action="store_true", help="find the reference's delay and any rotation of its mount"
    )
    calibrating.add_argument(
        "--distance", type=within(float, 3, 10_000), metavar="METRES", help="with no reference: how far it walked"
    )
    calibrating.add_argument(
        "--turns", type=within(float, 1, 1000), metavar="N", help="with no reference: how many times it turned round"
    )
