"""Finding the twelve joints in a JointState by name."""

from collections.abc import Sequence

from attennkf_ros.core.maths.kinematics import JOINTS, LEGS
from attennkf_ros.errors import LogError

_DRIVER_NAMES = (
    JOINTS,
    tuple(f"{joint}_joint" for joint in JOINTS),
    # snt-arg/unitree_ros, which spells thigh as "tight"
    tuple(
        f"{leg}_{joint}"
        for leg in ("front_right", "front_left", "back_right", "back_left")
        for joint in ("hip", "tight", "calf")
    ),
    # qiayuanl/legged_control
    tuple(f"{leg}_{joint}" for leg in ("RF", "LF", "RH", "LH") for joint in ("HAA", "HFE", "KFE")),
)


class NoLegsError(LogError):
    """A JointState with none of our joints, as an arm's or a gripper's is."""


def joint_indices(names: Sequence[str], configured: Sequence[str]) -> list[int]:
    """Where each of our joints stands in `names`. Other entries, and letter case, are ignored."""
    given = [name.lower() for name in names]
    schemes = (configured, *_DRIVER_NAMES)
    scheme = max(schemes, key=lambda scheme: sum(name.lower() in given for name in scheme))
    missing = [name for name in scheme if name.lower() not in given]
    if missing:
        raise (NoLegsError if len(missing) == len(scheme) else LogError)(
            f"JointState lacks {', '.join(missing)}; it has {', '.join(names[:24]) or 'no names'}. "
            "Set joint_names to your driver's names"
        )
    repeated = [name for name in scheme if given.count(name.lower()) > 1]
    if repeated:
        raise LogError(f"JointState names {', '.join(repeated)} more than once")
    return [given.index(name.lower()) for name in scheme]


def wheel_indices(names: Sequence[str]) -> list[int]:
    """Where a joint at the end of each leg stands in `names`, as a Go2W's `FR_foot_joint` does. Empty if none has."""
    found = [k for k, name in enumerate(names) if name.lower().removesuffix("_joint").endswith(("_foot", "_wheel"))]
    return found if len(found) == len(LEGS) else []
