"""Commands that simulate, train and measure."""

import importlib.util
import os
import secrets
import tempfile
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from attennkf_ros.cli.logs import add_walks, conclude, references_of, walks_of
from attennkf_ros.cli.options import Args, add_out, add_settings, check_out, command, log_of, within
from attennkf_ros.config import Config, make_configs
from attennkf_ros.errors import ConfigError
from attennkf_ros.estimator import Estimator
from attennkf_ros.research.ablation_names import ABLATIONS, SEEDS
from attennkf_ros.research.baseline_names import BASELINES
from attennkf_ros.sim.blind import BLIND_GAITS
from attennkf_ros.sim.delivery import LINKS
from attennkf_ros.sim.gait import GAITS
from attennkf_ros.sim.handling import SCENES
from attennkf_ros.sim.terrain import LIVE_TERRAINS
from attennkf_ros.system.files import replacing, write_text
from attennkf_ros.system.loopback import loopback_environment
from attennkf_ros.system.parallel import parallel_map

if TYPE_CHECKING:
    from attennkf_ros.offline.scoring.scoreboard import Walk

say = partial(print, flush=True)
SIZES = ("episodes", "views", "contact_steps", "steps")


def _walks(args: Args) -> list["Walk"]:
    if not args.logs and (args.reference or args.config or args.set or args.robot):
        raise ConfigError("--reference, --config, --set and --robot go with logs; the simulated walks use the defaults")
    return walks_of(args)


def simulate(args: Args) -> None:
    """Walk a simulated Go1, and write log.csv and truth.tum."""
    from attennkf_ros.sim import logs
    from attennkf_ros.sim.episode import Episode
    from attennkf_ros.sim.splits import USER_SEEDS

    check_out(args, "log.csv", "truth.tum")
    if args.friction and args.terrain not in ("ice", "teflon", "mixed", "course"):
        raise ConfigError(f"--friction is that of ice or Teflon, and --terrain {args.terrain} has none")
    gait = "policy" if args.policy else args.gait
    episode = Episode(
        USER_SEEDS + args.seed,
        args.terrain,
        gait,
        args.duration,
        antics=args.antics,
        slope_deg=args.slope,
        policy=args.policy,
        scene=args.scene,
        friction=args.friction,
        rewind=True,
    )
    logs.write_logs(args.out, *logs.simulate(episode, args.rate, args.calibrated, args.timing), args.without)
    say(f"wrote {args.out / 'log.csv'} and {args.out / 'truth.tum'}")


def generate(args: Args) -> None:
    """Simulate the training, validation and test episodes. A rerun resumes."""
    from attennkf_ros.sim import splits, store

    test_splits = splits.test_split(args.policy), splits.robot_split(), splits.controller_split(for_test=True)
    tests = [episode for split in test_splits for episodes in split.values() for episode in episodes]
    recipe = splits.EPISODES, args.policy, args.go2_policy
    episodes = splits.training_split(*recipe) + splits.validation_split(*recipe)
    parallel_map(partial(store.truth_path, args.data), episodes + tests, "simulating")


def train(args: Args) -> None:
    """Train contact.onnx and attennc.onnx in simulation and on any logs given, or fine-tune AttenNC on your own."""
    from attennkf_ros.training import pipeline

    sizes = {name: getattr(args, name) for name in SIZES if getattr(args, name)} | {"go2_policies": args.go2_policy}
    if args.logs and (args.study or args.ablation or args.fine_tune):
        raise ConfigError("logs to mix in go with none of --study, --ablation and --fine-tune")
    if args.study or args.ablation:
        from attennkf_ros.research.ablations import make_study

        seeds = SEEDS if args.seed is None else [args.seed]
        return make_study(pipeline.Recipe(args.data, None, args.policy, **sizes), args.ablation, seeds)
    if not args.out:
        raise ConfigError("train needs --out DIR")
    if args.fine_tune:
        return _fine_tune(args)
    check_out(args, "contact.onnx", "attennc.onnx")
    recipe = pipeline.Recipe(args.data, None, args.policy, seed=args.seed or 0, walks=_walks(args), **sizes)
    agreement = pipeline.make_models(recipe, args.out)
    say(f"contact agrees with the truth on {100 * agreement:.1f} % of validation samples")
    say(f"wrote {args.out / 'contact.onnx'} and {args.out / 'attennc.onnx'}")


def _fine_tune(args: Args) -> None:
    from attennkf_ros.training.fine_tune import STEPS, fine_tune

    if len(args.reference or ()) != len(args.fine_tune):
        raise ConfigError("give one --reference for each log after --fine-tune, in the same order")
    if args.robot or args.fit_mount:
        raise ConfigError("--fine-tune finds the mount itself, and takes the robot from --set or --config")
    check_out(args, "fine_tuned.onnx", "fine_tuned.yaml")
    logs, model = [log_of(args, path) for path in args.fine_tune], args.out / "fine_tuned.onnx"
    if len({make_configs(log.settings)[0].robot for log in logs}) > 1:
        raise ConfigError("these logs are not all of one robot; fine-tune on each robot's own, or set robot")
    walks = [(log.load(), reference) for log, reference in zip(logs, references_of(args, logs), strict=True)]
    with tempfile.TemporaryDirectory() as scratch:
        candidate = Path(scratch) / model.name
        verdict = fine_tune(walks, make_configs(logs[0].settings)[0], candidate, args.steps or STEPS)
        say(verdict)
        if verdict.is_better:
            with replacing(model) as path:
                path.write_bytes(candidate.read_bytes())
    conclude(
        verdict.is_better,
        args.out / "fine_tuned.yaml",
        logs[0].settings | {"compensator_model": model.name, "compensate": True},
    )


def tune(args: Args) -> None:
    """Search a filter's noise settings on the validation episodes and any logs given, and print them."""
    from attennkf_ros.research import tuning

    if args.logs and args.filter != "raw":
        raise ConfigError("only raw is tuned on logs; the baselines are tuned for the simulated test")
    say(f"{args.filter}: {tuning.tune(args.filter, args.data, args.policy, _walks(args))}")


def table(args: Args) -> None:
    """Score every estimator on the test episodes, and write tables.md."""
    from attennkf_ros.research import scores, tables

    check_out(args, "tables.md")
    config = Config(compensator_model=args.model, contact_model=args.contact_model)
    Estimator(config)  # a model that does not fit is refused before any simulation
    controllers = scores.run_controllers(args.data, args.seeds, config)
    results = scores.run_study(args.data, args.policy, args.seeds, config)
    write_text(args.out / "tables.md", tables.page(results, controllers))
    say(f"wrote {args.out / 'tables.md'}")


def faults(args: Args) -> None:
    """Put faults into simulated walks, or into your logs, and print how often the status is OK while wrong."""
    from attennkf_ros.research.fault_matrix import fault_table

    say(fault_table(_walks(args)))


def realism(args: Args) -> None:
    """Print how the feet in your logs move through their stance, beside the spread of the simulated ones."""
    from attennkf_ros.research.realism import realism_table

    say(realism_table(walks_of(args), args.data, args.policy))


def demo(args: Args) -> None:
    """Walk a simulated Go1 over slippery and soft ground on the node's /odom, and write demo.png."""
    from attennkf_ros.demo.demo import run_demo

    check_out(args, "demo.png")
    run_demo(args.out, args.seed, say)


def benchmark(args: Args) -> None:
    """Time the estimator, replay and the node, each beside its peer. DDS stays on this machine."""
    from attennkf_ros.benchmark import step_benchmark

    os.environ.update(loopback_environment())
    rows = (
        log_of(args, args.log).load()
        if args.log
        else step_benchmark.simulated_samples(secrets.randbelow(10**6) + 10**6)
    )
    parts = {
        "step": step_benchmark.step_rows(rows),
        "replay": step_benchmark.replay_rows(rows, 600 if args.full else 120),
    }
    if importlib.util.find_spec("rclpy"):
        from attennkf_ros.benchmark.node_benchmark import node_rows

        parts["node"] = node_rows(rows, args.full)
    else:
        say("rclpy is not importable, so the node is not measured")
    say("| What | Measured | Peer | Ratio |\n| --- | --- | --- | --- |")
    for name, part in parts.items():
        for row in part if args.only in (None, name) else ():
            say(f"| {' | '.join(row)} |")


def add_commands(commands: Any) -> None:
    simulating, generating, training, tuning, tabling, comparing, demoing, timing = (
        command(commands, run) for run in (simulate, generate, train, tune, table, realism, demo, benchmark)
    )
    for parser in (simulating, generating, training, tuning, tabling, comparing):
        parser.add_argument("--policy", default="", metavar="FILE", help="an ONNX walking policy, as one more gait")
    for parser in (generating, training, tuning, tabling, comparing):
        parser.add_argument(
            "--data", type=Path, default=Path("out/data"), metavar="DIR", help="episodes and checkpoints"
        )
    for parser in (generating, training):
        parser.add_argument(
            "--go2-policy", action="append", default=[], metavar="FILE", help="rl_sar's robot_lab or himloco, as .npz"
        )
    for parser in (simulating, tabling, demoing, training):
        add_out(parser, required=parser is not training)
    for parser in (simulating, demoing):
        parser.add_argument("--seed", type=within(int, 0, 2**31), default=1)
    add_settings(timing)

    simulating.add_argument("--terrain", type=str.lower, choices=LIVE_TERRAINS, default="flat")
    simulating.add_argument("--gait", type=str.lower, choices=GAITS | BLIND_GAITS, default="trot")
    simulating.add_argument("--friction", type=within(float, 0.03, 1), help="of the ice or Teflon")
    simulating.add_argument("--scene", type=str.lower, choices=SCENES, default="", help="lift the robot for a while")
    simulating.add_argument("--duration", type=within(float, 1, 3600), default=30.0, help="seconds (default 30)")
    simulating.add_argument("--rate", type=within(float, 50, 1000), default=500.0, help="Hz (default 500)")
    simulating.add_argument("--slope", type=within(float, -20, 20), help="degrees uphill along x")
    simulating.add_argument(
        "--antics", action="store_true", help="also stand, lean, lie down, and be pushed and carried"
    )
    simulating.add_argument(
        "--timing", type=str.lower, choices=LINKS, default="exact", help="how samples reach whoever stamps them"
    )
    simulating.add_argument("--calibrated", action="store_true", help="no error in IMU mounting or joint delay")
    simulating.add_argument(
        "--without", nargs="+", choices=("dq", "tau", "force"), default=[], help="columns to leave out"
    )

    training.add_argument(
        "--fine-tune", type=Path, nargs="+", metavar="LOG", help="adapt the model in use to these logs"
    )
    training.add_argument("--study", action="store_true", help="train InNKF and the ablations, for `table`")
    training.add_argument(
        "--ablation", nargs="+", type=str.lower, choices=ABLATIONS, default=[], help="train only these of the study"
    )
    training.add_argument("--seed", type=within(int, 0, 2**31), help="default: 0, or 0, 1 and 2 for the study")
    for name in SIZES:
        training.add_argument(f"--{name.replace('_', '-')}", type=within(int, 1, 400_000), help="default: as shipped")
    tuning.add_argument("filter", choices=("raw", *BASELINES))
    for parser in (training, tuning, command(commands, faults)):
        add_walks(parser, "*")
    add_walks(comparing, "+")
    tabling.add_argument("--seeds", type=within(int, 2, 100), default=6)
    tabling.add_argument(
        "--model", default="", metavar="FILE", help="a compensator to score, in the shipped one's place"
    )
    tabling.add_argument("--contact-model", default="", metavar="FILE", help="likewise, a contact estimator")
    timing.add_argument("--log", type=Path, help="input to use; by default a new simulated walk")
    timing.add_argument("--full", action="store_true", help="ten-minute runs; takes about 20 minutes")
    timing.add_argument("--only", choices=("step", "replay", "node"))
