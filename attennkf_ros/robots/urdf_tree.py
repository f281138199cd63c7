"""A URDF's XML as a tree of links, each placed in the root's frame with every joint at zero."""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

import numpy as np

from attennkf_ros.core.arrays import Floats
from attennkf_ros.core.maths.rotations import matrix_from_rpy
from attennkf_ros.errors import ConfigError

MAX_NUMBER = 1e30  # exporters write 1e16 for no limit; sums and squares of this still cannot overflow
XACRO = "it is a xacro file; expand it first, with `xacro FILE > robot.urdf`"


@dataclass(eq=False)
class Link:
    name: str
    element: Element
    joint: Element  # to its parent; the root's is blank
    pose: Floats  # 4 x 4
    children: list["Link"] = field(default_factory=list)

    @property
    def joint_name(self) -> str:
        return self.joint.get("name", "")

    @property
    def joint_type(self) -> str:
        return self.joint.get("type", "")

    def body(self) -> list["Link"]:
        """This link and those fixed below it, nearest first."""
        links = [self]
        for link in links:
            links += [child for child in link.children if child.joint_type == "fixed"]
        return links

    def moving_children(self) -> list["Link"]:
        return [child for link in self.body() for child in link.children if child.joint_type != "fixed"]


def numbers(owner: Element, path: str, attribute: str, default: tuple[float, ...]) -> Floats:
    """An attribute of the element at `path`, which must hold as many numbers as `default`."""
    element = owner.find(path)
    if element is None or (text := element.get(attribute)) is None:
        return np.array(default, float)
    try:
        values = [float(word) for word in text.split()]
    except ValueError:
        values = [math.nan]
    if len(values) == len(default) and all(abs(value) < MAX_NUMBER for value in values):
        return np.array(values)
    if "${" in text or "$(" in text:
        raise ConfigError(XACRO)
    wanted = "a number" if len(default) == 1 else f"{len(default)} numbers with spaces between"
    where = f"{owner.tag} {owner.get('name', '')}".strip()
    raise ConfigError(f"{where}: {path} {attribute} must be {wanted}, not {text[:60]!r}")


def origin(owner: Element) -> Floats:
    pose = np.eye(4)
    pose[:3, :3] = matrix_from_rpy(*numbers(owner, "origin", "rpy", (0, 0, 0)))
    pose[:3, 3] = numbers(owner, "origin", "xyz", (0, 0, 0))
    return pose


def _refuse_doctype(*_: object) -> None:
    raise ConfigError("it has a DOCTYPE, which a URDF does not need; XML entities are not expanded")


def parse_robot(content: str | bytes) -> Element:
    # ElementTree's own parser would go on expanding entities after a DOCTYPE was refused.
    builder, parser = TreeBuilder(), expat.ParserCreate()
    parser.StartElementHandler, parser.EndElementHandler = builder.start, builder.end
    parser.StartDoctypeDeclHandler = _refuse_doctype
    try:
        parser.Parse(content.lstrip(), True)
    except ConfigError:
        raise
    except (expat.ExpatError, LookupError, ValueError) as error:  # the last two for an encoding that expat lacks
        raise ConfigError(f"it is not valid XML: {error}") from None
    robot = builder.close()
    if any(element.tag.startswith("xacro:") for element in robot.iter()):
        raise ConfigError(XACRO)
    if robot.tag != "robot":
        raise ConfigError(f"it is not a URDF: its outermost element is <{robot.tag}>, not <robot>")
    return robot


def _by_name(robot: Element, tag: str) -> dict[str, Element]:
    named: dict[str, Element] = {}
    for element in robot.findall(tag):
        if not (name := element.get("name")):
            raise ConfigError(f"a {tag} has no name")
        if named.setdefault(name, element) is not element:
            raise ConfigError(f"two {tag}s are named {name}")
    return named


def _end(joint: Element, end: str, links: dict[str, Element]) -> str:
    name = next((element.get("link", "") for element in joint.findall(end)), "")
    if name not in links:
        raise ConfigError(f"joint {joint.get('name')} has the {end} {name!r}, which is not one of the links")
    return name


def read_tree(content: str | bytes) -> list[Link]:
    """Every link, the root first."""
    robot = parse_robot(content)
    elements, joint_of, children = _by_name(robot, "link"), dict[str, Element](), defaultdict(list)
    for joint in _by_name(robot, "joint").values():
        parent, child = _end(joint, "parent", elements), _end(joint, "child", elements)
        if joint_of.setdefault(child, joint) is not joint:
            raise ConfigError(f"link {child} has two parents; closed linkages are not supported")
        children[parent].append(child)
    roots = [name for name in elements if name not in joint_of]
    if len(roots) != 1:
        raise ConfigError(f"it must have one root link, but has {', '.join(roots[:4]) or 'none'}")
    links = [Link(roots[0], elements[roots[0]], Element("joint"), np.eye(4))]
    for link in links:
        link.children = [
            Link(name, elements[name], joint_of[name], link.pose @ origin(joint_of[name]))
            for name in children[link.name]
        ]
        links += link.children
    if stray := elements.keys() - {link.name for link in links}:
        raise ConfigError(f"link {min(stray)} hangs from a loop of joints")
    return links
