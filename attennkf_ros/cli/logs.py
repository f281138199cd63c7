"""Commands that read a user's log. Heavy modules are imported only by the command that needs them."""

import sys
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from attennkf_ros.cli.options import Args, add_out, add_settings, check_out, command, log_of, progress_bar, within
from attennkf_ros.config import make_configs
from attennkf_ros.errors import ConfigError, LogError
from attennkf_ros.logs.log import Log
from attennkf_ros.settings.file import gather_settings, settings_text
from attennkf_ros.study.baseline_names import BASELINES
from attennkf_ros.support.files import write_text
from attennkf_ros.tools.replay.files import OUTPUTS, POSE_OUTPUTS, replay_to_files

if TYPE_CHECKING:
    from attennkf_ros.tools.scoring.scoreboard import Walk

REFERENCE_HELP = "a TUM, EuRoC, Motive or Vicon file (FILE:BODY), a pose or odometry topic of the bag, or /tf:CHILD"
FIT_MOUNT_HELP = "fit the marker's yaw (3 deg) and offset (0.5 m)"
NOT_RECOMMENDED = 3  # exit status


def replay(args: Args) -> None:
    """Run the estimator over a log, and write odom.tum, odom_raw.tum, estimates.csv and the settings used."""
    names = [*OUTPUTS, *(POSE_OUTPUTS if args.poses else ())]
    check_out(args, *OUTPUTS, *POSE_OUTPUTS)
    log, poses = log_of(args, args.log), None
    if args.poses:
        from attennkf_ros.tools.reference.check import check_poses
        from attennkf_ros.tools.reference.loading import load_reference
        from attennkf_ros.tools.replay.recording import record
        from attennkf_ros.tools.replay.run import Replay

        written = load_reference(args.poses, log)
        with progress_bar("checking poses") as progress:
            poses = check_poses(written, record(Replay.of(log), log.chunks(progress)).complete_rows(), args.poses)
    with progress_bar("replay") as progress:
        notes = replay_to_files(log, args.out, progress, poses, args.pose_delay)
    for name in set(POSE_OUTPUTS) - set(names):  # an earlier run's, which would pass for this one's
        (args.out / name).unlink(missing_ok=True)
    print(*notes, f"wrote {', '.join(str(args.out / name) for name in names)}", sep="\n")


def evaluate(args: Args) -> None:
    """Judge a log, name the cause of any fault, and write report.html and metrics.json."""
    from attennkf_ros.tools.report.assessment import Options
    from attennkf_ros.tools.report.page import METRICS, PAGE, write_report

    check_out(args, PAGE, METRICS)
    log, options = log_of(args, args.log), Options(args.segment, args.fit_mount, args.align)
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
    from attennkf_ros.study.baselines import run_baseline
    from attennkf_ros.tools.reference.loading import load_reference
    from attennkf_ros.tools.scoring import comparison
    from attennkf_ros.tools.scoring.metrics import SEGMENT_M
    from attennkf_ros.tools.scoring.scoreboard import score_table

    if not (args.variant or args.trajectory or args.baseline or args.out or args.segment):
        print(score_table(walks_of(args)), end="")
        return
    if args.out:
        check_out(args, "scores.md", "scores.csv")
    names = [
        *comparison.OWN,
        *(BASELINES[name] for name in dict.fromkeys(args.baseline)),
        *(name for name, *_ in args.variant + args.trajectory),
    ]
    if len(set(names)) < len(names):
        raise ConfigError(f"each --variant and --trajectory needs a name of its own, but they are {', '.join(names)}")
    if any(len(files) != len(args.logs) for _, *files in args.trajectory):
        raise ConfigError("--trajectory takes a name, and then one file for each log, in the same order")
    rivals = [
        {BASELINES[name]: partial(run_baseline, name) for name in args.baseline}
        | {name: _variant(log, parts) for name, *parts in args.variant}
        | {name: load_reference(files[k], log) for name, *files in args.trajectory}
        for k, log in enumerate(_logs_of(args))
    ]
    segment_m = args.segment or SEGMENT_M
    scores = comparison.compare(walks_of(args), rivals, segment_m)
    print(table := comparison.markdown(scores, segment_m, args.fit_mount), end="")
    if args.out:
        write_text(args.out / "scores.md", table)
        write_text(args.out / "scores.csv", comparison.csv_text(scores, segment_m, args.fit_mount))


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


def _logs_of(args: Args) -> list[Log]:
    robots = args.robot * len(args.logs) if len(args.robot) == 1 else args.robot or [""] * len(args.logs)
    if not len(args.reference or args.logs) == len(robots) == len(args.logs):
        raise ConfigError("give one --reference for each log, and one --robot for each or for all, in the same order")
    return [
        log_of(Args(**vars(args) | {"set": [*args.set, f"robot={robot}"] if robot else args.set}), path)
        for path, robot in zip(args.logs, robots, strict=True)
    ]


def walks_of(args: Args) -> list["Walk"]:
    from attennkf_ros.tools.reference.check import at_base, check_against_samples
    from attennkf_ros.tools.reference.loading import load_reference
    from attennkf_ros.tools.scoring.scoreboard import Walk

    references = args.reference or [str(path.with_suffix(".tum")) for path in args.logs]
    stems_differ = len({path.stem for path in args.logs}) == len(set(args.logs))
    walks = []
    for log, reference in zip(_logs_of(args), references, strict=True):
        config, rows, file = make_configs(log.settings)[0], log.load(), log.path.name
        try:
            checked, reading = check_against_samples(load_reference(reference, log), rows, config, file)
        except LogError as error:
            raise LogError(f"{log.path}: {error}" if len(args.logs) > 1 else str(error)) from None
        name = log.path.stem if stems_differ else str(log.path)
        walks.append(Walk(name, rows, at_base(checked, reading, args.fit_mount, file), config, args.fit_mount))
    return walks


def add_walks(parser: Any, count: str) -> None:
    parser.add_argument("logs", type=Path, nargs=count, metavar="LOG", help="CSV files or bags")
    parser.add_argument(
        "--reference", nargs="+", help=f"for each log, {REFERENCE_HELP}; by default its own name with .tum"
    )
    parser.add_argument("--robot", nargs="+", default=[], help="the profile for each log, or one for all")
    parser.add_argument("--fit-mount", action="store_true", help=FIT_MOUNT_HELP)
    add_settings(parser)


def calibrate(args: Args) -> None:
    """Fit stride, gyro scale, IMU mounting and joint delay to a walk, and write calibrated.yaml."""
    from attennkf_ros.tools.calibration import fit, holdout, tape
    from attennkf_ros.tools.reference.loading import load_reference

    check_out(args, "calibrated.yaml")
    if bool(args.reference) == bool(args.distance or args.turns):
        raise ConfigError("give either --reference, or one or both of --distance and --turns")
    log = log_of(args, args.log)
    reference = load_reference(args.reference, log) if args.reference else None
    rows, before = log.load(), make_configs(log.settings)[0]
    if not reference:
        found, notes = tape.calibrate_by_tape(rows, before, args.distance, args.turns)
        print(*notes, sep="\n")
        conclude(True, args.out / "calibrated.yaml", log.settings | found)
        return
    result = fit.calibrate(rows, reference, before, holdout.FIT_SHARE)
    holdout.check_held_out(rows, result.base)
    settings = log.settings | result.settings
    verdict = holdout.compare([(rows, result.base)], before, make_configs(settings)[0])
    print(*result.notes, verdict, sep="\n")
    conclude(verdict.is_better, args.out / "calibrated.yaml", settings)


def conclude(is_better: bool, path: Path, settings: dict[str, Any]) -> None:
    if not is_better:
        print("not recommended: it is no better on the part held out, so nothing is written")
        sys.exit(NOT_RECOMMENDED)
    write_text(path, settings_text(settings))
    print(f"recommended: use params_file:={path} or --config {path}")


def add_commands(commands: Any) -> None:
    parsers = [command(commands, run) for run in (replay, evaluate, calibrate)]
    for parser in parsers:
        parser.add_argument("log", type=Path, metavar="LOG", help="a CSV file, a ROS 2 bag or a ROS 1 bag")
        add_out(parser)
        add_settings(parser)
    add_walks(scoring := command(commands, score), "+")
    add_out(scoring, required=False)
    scoring.add_argument("--segment", type=within(float, 0.1, 1000), help="metres (default 2)")
    scoring.add_argument(
        "--baseline", nargs="+", type=str.lower, choices=BASELINES, default=[], help="other filters to run on each log"
    )
    for flag, what, meaning in (
        ("--variant", "SETTING", "other settings to compare, as files or KEY=VALUE"),
        ("--trajectory", "FILE", "another estimator's poses of the base, one file for each log"),
    ):
        scoring.add_argument(flag, nargs="+", action="append", default=[], metavar=("NAME", what), help=meaning)
    replaying, evaluating, calibrating = parsers
    replaying.add_argument("--poses", help=f"an outside pose to fuse into odom_map.tum: {REFERENCE_HELP}")
    replaying.add_argument(
        "--pose-delay", type=within(float, 0, 4), default=0.0, help="seconds after its stamp at which each arrives"
    )
    evaluating.add_argument("--reference", help=REFERENCE_HELP)
    evaluating.add_argument("--segment", type=within(float, 0.1, 1000), default=2.0, help="metres (default 2)")
    evaluating.add_argument("--fit-mount", action="store_true", help=FIT_MOUNT_HELP)
    evaluating.add_argument(
        "--align", action="store_true", help="find the reference's delay and any rotation of its mount"
    )
    calibrating.add_argument("--reference", help=REFERENCE_HELP)
    calibrating.add_argument(
        "--distance", type=within(float, 3, 10_000), metavar="METRES", help="with no reference: how far it walked"
    )
    calibrating.add_argument(
        "--turns", type=within(float, 1, 1000), metavar="N", help="with no reference: how many times it turned round"
    )
