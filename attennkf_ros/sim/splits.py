"""Which episodes are for training, validation and testing. Their seeds never overlap.

The test split is frozen: changing it, or the simulator under it, makes old figures incomparable.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from attennkf_ros.sim.episode import ALONG_X, Episode
from attennkf_ros.sim.handling import SCENES
from attennkf_ros.sim.terrain import ICE_FRICTION, TERRAINS

EPISODES = 1500  # for training
USER_SEEDS = 3_000_000  # added to the seed of `attennkf simulate`, so that its logs are in no split
TEST_SEEDS = 6
DURATION_S = 20.0  # of one episode: about 10 m
TEST_GAIT = "bound"  # never trained on or validated with
VALIDATION_GAIT = "canter"  # never trained on
# Shares of the training episodes.
TRAINING_ROBOTS = {"go1": 0.44, "go2": 0.2, "a1": 0.08, "b2": 0.12, "knees_inward": 0.11, "knees_forward": 0.05}
TEST_ROBOTS = ("a1", "go2", "aliengo", "b2", "knees_inward")  # the Aliengo is never trained on or validated with
ROBOT_TERRAINS = ("flat", "gravel", "soft", "teflon", "stairs")
# Shares of the training episodes. No controller of the cpg family is trained on.
TRAINING_TERRAINS = {
    **{"flat": 0.17, "gravel": 0.07, "teflon": 0.05, "stairs": 0.08, "slope": 0.06, "soft": 0.08, "mixed": 0.06},
    **{"ice": 0.31, "ramp": 0.07, "low_steps": 0.05},
}
TRAINING_GAITS = {
    **{"trot": 0.2, "walk": 0.05, "pace": 0.04, "run": 0.05, "gallop": 0.04, "pronk": 0.02, "policy": 0.16},
    **{"stiff_trot": 0.23, "stiff_crawl": 0.16, "stiff_pace": 0.03, "stiff_hop": 0.02},
}
HANDLED_SHARE = 0.08
GO2_POLICY_SHARE = 0.27
SPRINGY_SHARE = 0.2  # of the other episodes; half of a Go2 policy's have such feet
LEASH_SHARE = 0.09
FLYING_GAITS = ("run", "gallop", "pronk")


def _drawn(shares: dict[str, float], rng: np.random.Generator) -> str:
    return str(rng.choice(list(shares), p=list(shares.values())))


def _on_ice(episode: Episode, rng: np.random.Generator) -> Episode:
    """Some on a slope that friction can just hold, and some under a pull."""
    choice = rng.random()
    if choice < 0.3:
        friction = rng.uniform(0.12, ICE_FRICTION[1])
        slope_deg = math.degrees(math.atan(friction * rng.uniform(0.15, 0.6))) * rng.choice([-1, 1])
        return replace(episode, friction=friction, slope_deg=float(slope_deg), straight=bool(rng.random() < 0.6))
    return replace(episode, pull=0.5 if choice < 0.5 else 0.0, straight=bool(rng.random() < 0.35))


def _on_terrain(seed: int, policy: str) -> Episode:
    rng = np.random.default_rng([seed, 99])
    terrain, gait, robot = (_drawn(shares, rng) for shares in (TRAINING_TERRAINS, TRAINING_GAITS, TRAINING_ROBOTS))
    stepped, flies_on_ice = terrain in ("stairs", "mixed"), gait in FLYING_GAITS and terrain == "ice"
    if (stepped and gait != "walk") or (gait == "policy" and not policy) or flies_on_ice:
        gait = "trot"
    if gait == "stiff_hop" and terrain not in ("gravel", "soft"):
        terrain = "flat"
    if (gait == "policy" and robot != "go2") or (gait in FLYING_GAITS and robot.startswith("knees")):
        robot = "go1"  # the others would fall
    episode = Episode(
        seed,
        terrain,
        gait,
        DURATION_S,
        severity=float(rng.choice([0.0, 0.2, 0.6, 1.0, 1.6, 2.2], p=[0.1, 0.12, 0.2, 0.35, 0.15, 0.08])),
        antics=bool(rng.random() < 0.2 and terrain != "ice"),
        straight=bool(rng.random() < 0.12),
        policy=policy if gait == "policy" else "",
        quirks=bool(rng.random() < 0.6),
        robot=robot,
        rewind=True,
    )
    if rng.random() < HANDLED_SHARE:
        return replace(episode, terrain="flat", antics=False, scene=str(rng.choice(SCENES)))
    if terrain == "ice":
        return _on_ice(episode, rng)
    if terrain not in ("flat", "gravel", "teflon", "soft") or gait == "stiff_hop":
        return episode
    # Gentle slopes teach the network that a small, steady climb can be real.
    if rng.random() < 0.3:
        return replace(episode, slope_deg=float(np.clip(rng.normal(0, 3.5), -6, 6)) / (1 + (terrain == "teflon")))
    # On a straight ramp no turn tells the slope from a tilted IMU, and the network must not guess that it is level.
    if rng.random() < 0.3 and terrain != "teflon":
        return replace(episode, slope_deg=float(rng.choice([-1, 1]) * rng.uniform(1.5, 6)), straight=True, antics=False)
    return episode


def _varied(seed: int, policy: str, go2_policies: Sequence[str]) -> Episode:
    episode, rng = _on_terrain(seed, policy), np.random.default_rng([seed, 98])
    stepped, learned = episode.terrain in ("stairs", "low_steps"), rng.random() < GO2_POLICY_SHARE and go2_policies
    episode = replace(episode, springy=bool(rng.random() < (0.5 if learned else SPRINGY_SHARE)))
    if episode.terrain == "stairs" and rng.random() < 0.5:
        episode = replace(episode, rise_m=float(rng.choice([-1, 1]) * rng.uniform(0.14, 0.18)))
    if learned and episode.terrain != "mixed":
        runs = episode.terrain in ("flat", "gravel", "soft") and rng.random() < 0.4
        episode = replace(
            episode,
            gait="policy",
            policy=str(rng.choice(sorted(go2_policies))),
            robot="go2",
            solid=stepped,
            top_speed_m_s=rng.uniform(1.5, 3) if runs else rng.uniform(0.5, 1.3),
        )
    elif (episode.gait, episode.terrain) == ("run", "flat") and rng.random() < 0.5:
        episode = replace(episode, top_speed_m_s=rng.uniform(2, 3))
    can_be_held = not (episode.scene or episode.antics or episode.gait in FLYING_GAITS or episode.terrain in ALONG_X)
    return replace(episode, leash=bool(can_be_held and rng.random() < LEASH_SHARE))


def training_split(count: int, policy: str, go2_policies: Sequence[str] = ()) -> list[Episode]:
    return [_varied(seed, policy, go2_policies) for seed in range(count)]


def validation_split(training_count: int, policy: str, go2_policies: Sequence[str] = ()) -> list[Episode]:
    episodes = [_varied(500_000 + seed, policy, go2_policies) for seed in range(max(training_count // 12, 2))]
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


def controller_split(for_test: bool, seeds: int = TEST_SEEDS) -> dict[str, list[Episode]]:
    """Walks of the cpg family, which is never trained on. One set of seeds chooses designs, and another tests them."""
    grounds = {
        "flat": Episode(0),
        "ramp": Episode(0, "ramp"),
        "low_steps": Episode(0, "low_steps"),
        "ice": Episode(0, "ice", friction=0.12),
        "ice_patches": Episode(0, "teflon"),
        "ice_slope": Episode(0, "ice", straight=True, friction=0.25, slope_deg=6),
        "ice_pull": Episode(0, "ice", friction=0.2, pull=0.4),
    }
    first = 960_000 if for_test else 560_000
    return {
        f"{gait} {ground}": [
            replace(grounds[ground], seed=first + 100 * index + k, gait=gait, rewind=True) for k in range(seeds)
        ]
        for index, (gait, ground) in enumerate(product(("cpg_trot", "cpg_crawl"), grounds))
    }
