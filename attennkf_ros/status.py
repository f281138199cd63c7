"""How far an estimate can be trusted, and why."""

from enum import IntEnum

from attennkf_ros.core import flags
from attennkf_ros.core.maths.kinematics import LEGS


class Status(IntEnum):
    """The values are those of diagnostic_msgs' OK, WARN and ERROR."""

    OK = 0
    DEGRADED = 1
    INVALID = 2


REASONS = {
    flags.SETTLING: "settling after start-up or a gap in the input",
    flags.NO_CONTACT: "no foot is on the ground",
    flags.LEGS_DISAGREE: "the stance feet disagree with the IMU: heavy slip, or wrong leg order or geometry",
    flags.NETWORK_FAILED: "a network failed, so /odom follows the filter's motion",
    flags.REPEATING: "the input repeats one sample of a robot at rest",
    flags.BAD_SAMPLES: "many samples are being dropped",
    flags.LATE_SAMPLES: "timing: samples arrive over 0.4 s after they were measured, so the estimate is extrapolated",
    flags.CARRIED: "the ground under the robot moves or turns, as in a lift; the position does not show that",
    flags.GYRO_BIAS: "the legs show a bias in the gyro; stand still for a few seconds on ground that does not move",
    flags.GYRO_SCALE: "the legs turn by more or less than the gyro: check gyro_scale, and foot_radius",
    flags.IMU_TILTED: "the ground's slope turns with the robot: the IMU is tilted (check imu_rpy), or it is pulled",
    **{
        flags.ODD_LEG << index: f"the {leg} leg stands unlike the other three: check its joints' zeros"
        for index, leg in enumerate(LEGS)
    },
    flags.STARTING: "collecting samples to find gravity",
    flags.FALLEN: "the robot is tilted by more than 60 degrees: it has fallen, or imu_rpy is wrong",
    flags.UNCERTAIN: "the velocity is too uncertain",
    flags.TURNS_CONTRADICT: "the legs contradict the IMU's turning: check leg order, hip signs and the gyro's scale",
    flags.IMU_TURNED: "the legs contradict the IMU's rocking: check the yaw in imu_rpy, then leg order",
    flags.LEGS_MISPLACED: "the feet are not under the robot: check the signs and zeros of the joints",
    flags.JOINT_STUCK: "a joint is stuck on one value while the robot walks",
    flags.FROZEN: "the input is frozen on one sample",
    flags.NO_JOINTS: "no usable joint angles",
    flags.NO_SAMPLES: "no usable IMU samples",
    flags.IMU_STUCK: "an IMU axis is stuck on one value while the legs move",
    flags.UPSIDE_DOWN: "gravity is upside down: the robot is on its back, or imu_rpy must declare the mounting",
    flags.ACCEL_IN_G: "acceleration averages about 1, so it is in g; m/s^2 is needed",
    flags.NO_GRAVITY: "acceleration does not average 9.8 m/s^2; it must include gravity",
}

# In the order of flags.NOT_FINITE and those after it.
DROP_CAUSES = (
    "stamp or IMU value not finite",
    "IMU value out of range (a lone spike, or over 35 rad/s or 160 m/s^2; is the gyro in deg/s?)",
    "IMU all zero",
    "timing: stamp repeated or out of order",
    "timing: stamp far from its neighbours (or input slower than 9 Hz; is time in seconds?)",
    "joint angle not finite",
    "joint angle over 2 pi (garbage, or in degrees; radians are needed)",
    "joint angle that no leg can reach (Unitree's calf angles are negative; with urdf set, its limits apply)",
)


def status_of(found: int) -> Status:
    return Status.INVALID if found >= flags.FIRST_INVALID else Status.DEGRADED if found else Status.OK


def reasons_of(found: int) -> list[str]:
    """The gravest first."""
    return [text for bit, text in reversed(REASONS.items()) if found & bit]
