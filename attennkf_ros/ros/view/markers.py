"""RViz markers for the robot, its status, its slip and its uncertainty."""

import textwrap
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from builtin_interfaces.msg import Duration
from geometry_msgs.msg import Point
from scipy.spatial.transform import Rotation
from std_msgs.msg import ColorRGBA
from visualization_msgs.msg import Marker

from attennkf_ros.core.maths.kinematics import LEGS
from attennkf_ros.estimate import Estimate
from attennkf_ros.ros.common import set_xyz
from attennkf_ros.ros.view.slip_trail import SLID_M
from attennkf_ros.status import Status

Colour = tuple[float, float, float]
Xyz = Any  # three numbers
WHITE, GREY, RED = (0.9, 0.9, 0.9), (0.55, 0.55, 0.55), (1.0, 0.2, 0.15)
STATUS_COLOURS = {Status.OK: (0.3, 0.9, 0.4), Status.DEGRADED: (1.0, 0.85, 0.1), Status.INVALID: RED}
LIFETIME = Duration(sec=1)  # so that a node that was killed does not leave its last OK on the screen
# Sizes that read well from the camera of config/go1.rviz, 3 m from the robot.
TEXT_HEIGHT_M, TEXT_COLUMNS, TEXT_ABOVE_M, FOOT_M, NORMAL_M = 0.085, 46, 0.3, 0.09, 0.2
_CIRCLE = np.array([(np.cos(angle), np.sin(angle)) for angle in np.linspace(0, 2 * np.pi, 25)])


class Place(NamedTuple):
    """A pose to draw at, and the frame that it is given in."""

    frame: str
    position: Xyz = (0.0, 0.0, 0.0)
    xyzw: Any = (0.0, 0.0, 0.0, 1.0)


def rgba(colour: Colour) -> Any:
    return ColorRGBA(r=colour[0], g=colour[1], b=colour[2], a=1.0)


def marker(name: str, kind: int, place: Place, colour: Colour, scale: Xyz, points: Iterable[Xyz] = ()) -> Any:
    """It has no stamp, which RViz takes for the latest transform. A driver's stamps may be on any clock."""
    made = Marker(ns=name, type=kind, color=rgba(colour), lifetime=LIFETIME, frame_locked=True)
    made.header.frame_id = place.frame
    set_xyz(made.pose.position, place.position)
    set_xyz(made.pose.orientation, place.xyzw)
    set_xyz(made.scale, scale)
    made.points = [Point(x=x, y=y, z=z) for x, y, z in np.array(list(points), float).tolist()]
    return made


def lasting(made: Any, number: int) -> Any:
    """The marker, kept on the screen until one of the same name and number replaces it."""
    made.id, made.lifetime, made.frame_locked = number, Duration(), False
    return made


def text(name: str, words: str, place: Place, colour: Colour, height_m: float = TEXT_HEIGHT_M) -> Any:
    made = marker(name, Marker.TEXT_VIEW_FACING, place, colour, (height_m / 3, 0, height_m))  # x is a space's width
    made.text = words
    return made


def status_text(status: Status, reason: str, estimate: Estimate | None, slid_m: Any, place: Place) -> Any:
    lines = textwrap.wrap(f"{status.name}: {reason}" if reason else status.name, TEXT_COLUMNS)
    if estimate and status != Status.INVALID:
        if not reason:
            lines[0] += f"  (position sigma {np.sqrt(estimate.pose_covariance.diagonal()[:2].max()):.2f} m)"
        slipping = [f"{leg} {100 * slid:.0f} cm" for leg, slid in zip(LEGS, slid_m, strict=True) if slid > SLID_M]
        lines.append(f"slipping: {', '.join(slipping)}" if slipping else " ")
    above = np.add(place.position, (0, 0, TEXT_ABOVE_M + TEXT_HEIGHT_M * len(lines) / 2))
    return text("status", "\n".join(lines), place._replace(position=above), STATUS_COLOURS[status])


def bones(skeleton: Any, status: Status, base: Place) -> Any:
    lines = [skeleton[leg, 0] for leg in (0, 1, 1, 3, 3, 2, 2, 0)]
    for hip, thigh, knee, foot in skeleton:
        lines += [hip, thigh, thigh, knee, knee, foot]
    colour = WHITE if status == Status.OK else STATUS_COLOURS[status]
    return marker("bones", Marker.LINE_LIST, base, colour, (0.02, 0, 0), lines)


def feet(centres: Any, down: Any, slid_m: Any, place: Place) -> Any:
    """Grey in the air, green when planted and red when they slip."""
    made = marker("feet", Marker.SPHERE_LIST, place, WHITE, [FOOT_M] * 3, centres)
    made.colors = [
        rgba((slip, 0.85 * (1 - slip), 0.1) if planted else GREY)
        for planted, slip in zip(down, (np.minimum(slid_m / SLID_M, 1) ** 2).tolist(), strict=True)
    ]
    return made


def ground_marks(estimate: Estimate, base: Place) -> list[Any]:
    """The ground's normal, and the position's one-sigma ellipse. An outline does not fill the view as it grows."""
    to_frame = Rotation.from_quat(base.xyzw) * Rotation.from_quat(estimate.orientation).inv()  # from odom's axes
    under = Place(base.frame, base.position + to_frame.apply([0, 0, -estimate.height]), to_frame.as_quat())
    ends = np.zeros(3), NORMAL_M * estimate.ground_normal
    variances, axes = np.linalg.eigh(estimate.pose_covariance[:2, :2])
    outline = (_CIRCLE * np.sqrt(np.maximum(variances, 0))) @ axes.T
    return [
        marker("ground", Marker.ARROW, under, GREY, (0.008, 0.02, 0.03), ends),
        marker(
            "uncertainty", Marker.LINE_STRIP, under, (0.75, 0.5, 1.0), (0.012, 0, 0), np.pad(outline, ((0, 0), (0, 1)))
        ),
    ]
