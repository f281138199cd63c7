"""Finding a quadruped in a URDF: its base, legs, feet, mass and IMU."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from attennkf_ros.core.arrays import Floats
from attennkf_ros.core.maths.kinematics import FRONT, LEFT, LEGS
from attennkf_ros.core.maths.lie import ZERO, Vec, vec
from attennkf_ros.errors import ConfigError
from attennkf_ros.robots.legs import ANY_ANGLE_RAD, Leg, dimensions_of
from attennkf_ros.robots.mounting import mounting_of
from attennkf_ros.robots.urdf_tree import Link, numbers, origin, read_tree

ROBOT_DESCRIPTION = "robot_description"  # as the `urdf` setting, it sends the node to that parameter or topic
MAX_BYTES = 5_000_000  # 80 times the Go1's URDF
BASE_NAMES, IMU_NAMES = ("base_link", "base"), ("imu_link", "imu")  # preferred in this order
HINGES = ("revolute", "continuous")
LIMIT_MARGIN_RAD = 0.5  # real joints overshoot their limits, above all when the robot lies folded
LEAST_CALF_M, LEAST_HIP_SPREAD_M = 0.02, 0.005  # smaller than any real robot has
PARALLEL_COSINE = 0.99  # 8 degrees
NO_IMU = "no link on the trunk is named imu, so the IMU is taken to be at the base"
_FOOT = re.compile("foot|toe", re.IGNORECASE)
_IMU = re.compile("(?<![a-z])imu|imu(?![a-z])", re.IGNORECASE)
_OTHER_SENSOR = re.compile("cam|optical|lidar|livox|zed|oak", re.IGNORECASE)  # these carry IMUs of their own
_NOT_THE_BASE = re.compile("world|odom|footprint", re.IGNORECASE)

Joints = list[Link]  # a limb, as the links that its joints move


@dataclass(frozen=True)
class Urdf:
    base_link: str
    legs: tuple[Leg, ...]
    joint_names: tuple[str, ...]
    settings: Mapping[str, float | Vec]
    notes: Mapping[str, str]  # by setting: why it is a guess, or is not in `settings`

    @property
    def places_imu(self) -> bool:
        return self.notes.get("imu_position") != NO_IMU


def _limb(first: Link) -> Joints:
    limb = [first]
    for link in limb:
        limb += link.moving_children()
    return limb


def _flaw(limb: Joints) -> str:
    """Why this is not a leg; empty if it is one."""
    last = limb[-1]
    spins = last.joint_type == "continuous" or _FOOT.search(last.name)
    if "wheel" in (last.name + last.joint_name).lower() or (len(limb) == 4 and spins and last.joint_type in HINGES):
        return f"{last.joint_name} turns a wheel or a foot, and wheeled robots are not supported"
    for link in limb:
        if link.joint_type not in HINGES:
            return f"{link.joint_name} is {link.joint_type or 'of no type'}"
        if link.joint.find("mimic") is not None:
            return f"{link.joint_name} mimics another joint"
        if len(link.moving_children()) > 1:
            return f"the limb branches after {link.joint_name}"
    return f"the limb from {limb[0].joint_name} has {len(limb)}" if len(limb) != 3 else ""


def _trunk_and_legs(root: Link) -> tuple[list[Link], list[Joints]]:
    """Other limbs, such as an arm or a turning lidar, are left out."""
    while len(moving := root.moving_children()) == 1 and moving[0].joint_type not in HINGES:
        root = moving[0]  # a floating joint to the world
    limbs = [_limb(link) for link in moving]
    flaws = [_flaw(limb) for limb in limbs]
    legs = [limb for limb, flaw in zip(limbs, flaws, strict=True) if not flaw]
    if len(legs) != len(LEGS):
        names = ", ".join(leg[0].joint_name for leg in legs[:8])
        reason = f"they start at {names}" if len(legs) > len(LEGS) else "; ".join([*filter(None, flaws)][:1])
        raise ConfigError(
            f"it has {len(legs)} legs of three revolute joints, not 4" + (f": {reason}" if reason else "")
        )
    return root.body(), legs


def _preferred(links: list[Link], names: tuple[str, ...]) -> list[Link]:
    """Those with one of the names, after any prefix that ends in a slash."""
    return [link for name in names for link in links if link.name.rpartition("/")[2] == name]


def _in_order(legs: list[Joints], to_base: Floats, base: str) -> list[Joints]:
    """By where the hips are, since names follow no rule."""
    hips = np.array([(to_base @ leg[0].pose)[:2, 3] for leg in legs])
    offsets = hips - hips.mean(0)
    corners = [tuple(corner) for corner in np.sign(offsets) * (np.abs(offsets) > LEAST_HIP_SPREAD_M)]
    wanted = list(zip(FRONT, LEFT, strict=True))
    if set(corners) != set(wanted):
        raise ConfigError(f"its hips are not at four corners of {base}, whose x must point forward and z up")
    return [legs[corners.index(corner)] for corner in wanted]


def _axis(link: Link) -> Floats:
    axis = numbers(link.joint, "axis", "xyz", (1, 0, 0))
    if not (length := np.linalg.norm(axis)):
        raise ConfigError(f"joint {link.joint_name} has an axis of zero length")
    return link.pose[:3, :3] @ axis / length


def _range_rad(link: Link) -> tuple[float, float]:
    low, high = (float(numbers(link.joint, "limit", end, (0,))[0]) for end in ("lower", "upper"))
    if link.joint_type == "continuous" or low >= high:  # CAD exporters leave both at zero
        return ANY_ANGLE_RAD
    return low - LIMIT_MARGIN_RAD, high + LIMIT_MARGIN_RAD


def _tips(link: Link, knee_axis: Floats) -> Iterator[tuple[Floats, float]]:
    """The centre and radius of each thing on a link that could be the foot."""
    yield link.pose[:3, 3], 0.0
    for collision in link.element.findall("collision"):
        pose = link.pose @ origin(collision)
        rolls = abs(pose[:3, 2] @ knee_axis) > PARALLEL_COSINE  # as a cylinder; any other is a shin
        for shape in ("sphere", "cylinder") if rolls else ("sphere",):
            if radius_m := float(numbers(collision, f"geometry/{shape}", "radius", (0,))[0]):
                yield pose[:3, 3], radius_m


def _foot(calf: Link) -> tuple[Floats, float]:
    """The centre on which the foot rolls, which need not be its link's origin, and its radius."""
    axis, knee = _axis(calf), calf.pose[:3, 3]

    def reach_m(centre: Floats) -> float:
        return float(np.linalg.norm(np.cross(axis, centre - knee)))

    links = [link for link in calf.body()[1:] if _FOOT.search(link.name)] or calf.body()
    tips = [tip for link in links for tip in _tips(link, axis)]
    centre, radius_m = max(tips, key=lambda tip: reach_m(tip[0]) + 2 * tip[1])  # a ball beats a frame on its sole
    if reach_m(centre) < LEAST_CALF_M:
        raise ConfigError(
            f"{calf.name} has no foot: fix a link to it at the foot's centre. If {calf.joint_name} turns a wheel, "
            "the robot is not supported"
        )
    return centre, radius_m


def _leg(joints: Joints, foot: Floats, to_base: Floats) -> Leg:
    points = np.array([*(link.pose[:3, 3] for link in joints), foot]) @ to_base[:3, :3].T + to_base[:3, 3]
    return Leg(
        tuple(vec(link) for link in np.diff(points, axis=0, prepend=0)),
        tuple(vec(to_base[:3, :3] @ _axis(link)) for link in joints),
        tuple(_range_rad(link) for link in joints),
    )


def _imu(trunk: list[Link], to_base: Floats) -> tuple[dict[str, Vec], dict[str, str]]:
    """Settings and notes."""
    at_origin = {"imu_position": ZERO, "imu_rpy": ZERO}
    links = [link for link in trunk if _IMU.search(link.name) and not _OTHER_SENSOR.search(link.name)]
    links = _preferred(links, IMU_NAMES)[:1] or links
    if not links:
        return at_origin, {"imu_position": NO_IMU}
    if not all(np.allclose(link.pose, links[0].pose) for link in links):
        names = ", ".join(link.name for link in links[:4])
        return {}, dict.fromkeys(at_origin, f"it has several IMUs ({names}), so set imu_position and imu_rpy")
    return mounting_of(to_base @ links[0].pose)


@lru_cache(maxsize=8)
def _describe(content: str | bytes) -> Urdf:
    links = read_tree(content)
    trunk, limbs = _trunk_and_legs(links[0])
    base = [*_preferred(trunk, BASE_NAMES), *(link for link in trunk if not _NOT_THE_BASE.search(link.name)), *trunk][0]
    to_base = np.linalg.inv(base.pose).astype(float)
    limbs = _in_order(limbs, to_base, base.name)
    feet, radii_m = zip(*(_foot(limb[-1]) for limb in limbs), strict=True)
    legs = tuple(_leg(limb, foot, to_base) for limb, foot in zip(limbs, feet, strict=True))
    imu, notes = _imu(trunk, to_base)
    settings: dict[str, float | Vec] = {**dimensions_of(legs), **imu, "foot_radius": round(sum(radii_m) / len(LEGS), 6)}
    if not any(radii_m):
        notes["foot_radius"] = "the feet have no collision sphere, so they are taken as points; set foot_radius"
    if mass_kg := sum(float(numbers(link.element, "inertial/mass", "value", (0,))[0]) for link in links):
        settings["mass"] = round(mass_kg, 6)
    else:
        notes["mass"] = "its links have no mass, so set mass"
    return Urdf(base.name, legs, tuple(link.joint_name for limb in limbs for link in limb), settings, notes)


def is_xml(source: str) -> bool:
    return source.lstrip("\ufeff \t\r\n").startswith("<")


def is_path(source: str) -> bool:
    return source != ROBOT_DESCRIPTION and not is_xml(source) and "://" not in source


def name_of(source: str) -> str:
    return "the URDF" if is_xml(source) else f"urdf {source}"


def _content(source: str) -> str | bytes:
    if source == ROBOT_DESCRIPTION:
        raise ConfigError("only the node can read that; set urdf to a file")
    if is_xml(source):
        return source
    if "://" in source:
        raise ConfigError("it must be a file's path, not a URL")
    try:
        with open(os.path.expanduser(source), "rb") as file:
            return file.read(MAX_BYTES + 1)
    except (OSError, ValueError, RuntimeError) as error:
        raise ConfigError(f"it cannot be read: {getattr(error, 'strerror', error)}") from None


def read_urdf(source: str) -> Urdf:
    """From a file's path, or from the XML itself."""
    try:
        if len(content := _content(source)) > MAX_BYTES:
            raise ConfigError(f"it is over the limit of {MAX_BYTES} bytes")
        return _describe(content)
    except ConfigError as error:
        raise ConfigError(" ".join(f"{name_of(source)}: {error}".split())) from None
