"""A robot's URDF, adapted so that robot_state_publisher and RViz can show it on the estimator's frames and joints."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, tostring

from attennkf_ros.robots.urdf import read_urdf
from attennkf_ros.robots.urdf_tree import parse_robot, read_tree

_IN_PACKAGE = re.compile(r"(?:package://|(?:file://)?\$\(find )([\w-]+)\)?/(.*)")


def _located(mesh: str, urdf: Path) -> str:
    """Unitree's descriptions are ROS 1 packages, which ROS 2 cannot find. Their meshes lie near the URDF."""
    if found := _IN_PACKAGE.fullmatch(mesh):
        package, inside = found.groups()
        nearby = [folder / inside for folder in urdf.parents if folder.name == package]
        return f"file://{nearby[0]}" if nearby else f"package://{package}/{inside}"
    return mesh if "://" in mesh else f"file://{urdf.parent / mesh}"


def display_model(urdf: Path, base_frame: str, joint_names: Sequence[str], other_frames: Collection[str]) -> str:
    """The XML of the base and all that hangs from it, with `base_frame` as its root and the legs' joints renamed.

    Links named in `other_frames` are left out, since the estimator places those. A prefix of `base_frame`, such as
    dog1/, goes before every link's name, so that several robots can share one TF tree.
    """
    described, content = read_urdf(str(urdf)), urdf.read_bytes()
    links = [link for link in read_tree(content) if link.name == described.base_link]
    prefix = base_frame[: base_frame.rfind("/") + 1]
    for link in links:
        links += [child for child in link.children if not {child.name, prefix + child.name} & {*other_frames}]
    robot = Element("robot", name="robot")
    robot.extend(parse_robot(content).findall("material"))
    robot.extend([link.element for link in links] + [link.joint for link in links[1:]])

    frames = {link.name: prefix + link.name.removeprefix(prefix) for link in links}
    joints = dict(zip(described.joint_names, joint_names, strict=True))
    for link in links:
        link.element.set("name", frames[link.name])
        link.joint.set("name", joints.get(link.joint_name, link.joint_name))
    for end in (*robot.iterfind("joint/parent"), *robot.iterfind("joint/child")):
        end.set("link", frames[end.attrib["link"]])
    for mesh in robot.iter("mesh"):
        mesh.set("filename", _located(mesh.get("filename", ""), urdf.absolute()))
    if base_frame not in frames.values():
        SubElement(robot, "link", name=base_frame)
        joint = SubElement(robot, "joint", name="estimator_base_joint", type="fixed")
        SubElement(joint, "parent", link=base_frame)
        SubElement(joint, "child", link=frames[described.base_link])
    return tostring(robot, encoding="unicode")
