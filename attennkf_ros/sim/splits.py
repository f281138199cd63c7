"""Which episodes are for training, validation and testing. Their seeds never overlap.

The test split is frozen: changing it, or the simulator under it, makes old figures incomparable.
"""

from dataclasses import replace
from itertools import product

import numpy as np

from attennkf_ros.sim.episode import Episode
from attennkf_ros.sim.terrain import TERRAINS

EPISODES = 900  # for training
USER_SEEDS = 3_000_000  # added to the seed of `attennkf simulate`, so that its logs are in no split
TEST_SEEDS = 6
TEST_GAIT = "bound"  # never trained on or validated with
VALIDATION_GAIT = "canter"  # never trained on
TRAINING_ROBOTS = {"go1": 0.44, "go2": 0.2, "a1": 0.08, "b2": 0.12, "knees_inward": 0.11, "knees_forward": 0.05}
TEST_ROBOTS = ("a1", "go2", "aliengo", "b2", "knees_inward")  # the Aliengo is never trained on or validated with
ROBOT_TERRAINS = ("flat", "gravel", "soft", "teflon", "stairs")


def _varied(seed: int, policy: str) -> Episode:
    rng = np.random.default_rng([seed, 99])
    terrain = str(rng.choice(TERRAINS, p=[0.25, 0.12, 0.16, 0.12, 0.08, 0.17, 0.10]))
    gait = str(rng.choice(["trot", "walk", "pace", "run", "policy"], p=[0.52, 0.1, 0.1, 0.11, 0.17]))
    stepped = terrain in ("stairs", "mixed")
    if (stepped and gait != "walk") or (gait == "policy" and not policy):
        gait = "trot"
    robot = str(rng.choice(list(TRAINING_ROBOTS), p=list(TRAINING_ROBOTS.values())))
    if (gait == "policy" and robot != "go2") or (gait == "run" and robot.startswith("knees")):  # these would fall
        robot = "go1"
    # Gentle slopes teach the network that a small, steady climb can be real.
    slope_deg = rng.normal(0, 3.5) if not stepped and terrain != "slope" and rng.random() < 0.3 else None
    episode = Episode(
        seed,
        terrain,
        gait,
        duration_s=25.0,
        severity=float(rng.choice([0.2, 0.6, 1.0, 1.6, 2.2], p=[0.15, 0.2, 0.35, 0.2, 0.1])),
        antics=bool(rng.random() < 0.25),
        straight=bool(rng.random() < 0.12),
        slope_deg=slope_deg,
        policy=policy if gait == "policy" else "",
        quirks=bool(rng.random() < 0.6),
        robot=robot,
    )
    # On a straight ramp no turn tells the slope from a tilted IMU, and the network must not guess that it is level.
    if slope_deg is None and not stepped and terrain != "slope" and rng.random() < 0.3:
        return replace(episode, slope_deg=float(rng.choice([-1, 1]) * rng.uniform(1.5, 6)), straight=True, antics=False)
    return episode


def training_split(count: int, policy: str) -> list[Episode]:
    return [_varied(seed, policy) for seed in range(count)]


def validation_split(training_count: int, policy: str) -> list[Episode]:
    episodes = [_varied(500_000 + seed, policy) for seed in range(max(training_count // 8, 2))]
    return [
        replace(e, gait=VALIDATION_GAIT)
        if e.gait == "trot" and e.terrain not in ("stairs", "mixed") and i % 3 == 0
        else e
        for i, e in enumerate(episodes)
    ]


def test_split(policy: str, seeds: int = TEST_SEEDS) -> dict[str, list[Episode]]:
    """Scenario name to episodes."""
    scenarios = {
        **{name: Episode(0, name, duration_s=45, unseen_soil=True) for name in TERRAINS},
        **{gait: Episode(0, gait=gait, duration_s=45) for gait in ("walk", "pace", "run", TEST_GAIT)},
        "policy": Episode(0, gait="policy", duration_s=45, policy=policy),
        "climb_stairs": Episode(0, "stairs", straight=True, endless_stairs=True, duration_s=30),
        "climb_3deg": Episode(0, straight=True, slope_deg=3, duration_s=100),
        "climb_1deg": Episode(0, straight=True, slope_deg=1, duration_s=45),
        "soft_100m": Episode(0, "soft", straight=True, unseen_soil=True, duration_s=260),
    }
    return {
        name: [replace(episode, seed=900_000 + 100 * index + k) for k in range(seeds)]
        for index, (name, episode) in enumerate(scenarios.items())
        if policy or name != "policy"
    }


def robot_split(seeds: int = TEST_SEEDS) -> dict[tuple[str, str], list[Episode]]:
    """Robot and terrain to test episodes."""
    return {
        (robot, terrain): [
            Episode(950_000 + 100 * index + k, terrain, unseen_soil=True, robot=robot) for k in range(seeds)
        ]
        for index, (robot, terrain) in enumerate(product(TEST_ROBOTS, ROBOT_TERRAINS))
    }
