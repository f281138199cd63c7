"""How far an estimate can be trusted, and why."""

from enum import IntEnum


class Status(IntEnum):
    """The values are those of diagnostic_msgs' OK, WARN and ERROR."""

    OK = 0
    DEGRADED = 1
    INVALID = 2


# Bits, as plain ints so that compiled code can use them.
SETTLING, NO_CONTACT, LEGS_DISAGREE, NETWORK_FAILED, REPEATING, BAD_SAMPLES = (1 << k for k in range(6))
LATE_SAMPLES, RIDING, GYRO_BIAS, GYRO_SCALE, IMU_TILTED = (1 << k for k in range(6, 11))
STARTING, FALLEN, UNCERTAIN, TURNS_CONTRADICT, IMU_TURNED, LEGS_MISPLACED = (1 << k for k in range(11, 17))
JOINT_STUCK, FROZEN, NO_JOINTS, NO_SAMPLES, IMU_STUCK = (1 << k for k in range(17, 22))
UPSIDE_DOWN, ACCEL_IN_G, NO_GRAVITY = (1 << k for k in range(22, 25))
STEADY = (
    BAD_SAMPLES | LEGS_DISAGREE | LATE_SAMPLES | GYRO_BIAS | GYRO_SCALE | IMU_TILTED
)  # these do not upset the filter
MISCONFIGURED = TURNS_CONTRADICT | IMU_TURNED | LEGS_MISPLACED

REASONS = {
    SETTLING: "settling after start-up or a gap in the input",
    NO_CONTACT: "no foot is on the ground",
    LEGS_DISAGREE: "the stance feet disagree with the IMU: heavy slip, or wrong leg order, geometry or joint_delay",
    NETWORK_FAILED: "a network failed, so /odom follows the filter's motion",
    REPEATING: "the input repeats one sample of a robot at rest",
    BAD_SAMPLES: "many samples are being dropped",
    LATE_SAMPLES: "timing: samples arrive over 0.4 s after they were measured, so the estimate is extrapolated",
    RIDING: "the robot is being moved while its legs are still, which the pose does not show",
    GYRO_BIAS: "the legs show a bias in the gyro; stand still for a few seconds on ground that does not move",
    GYRO_SCALE: "the legs turn by more or less than the gyro: check gyro_scale",
    IMU_TILTED: "the ground's slope turns with the robot, so the IMU is tilted: check imu_rpy",
    STARTING: "collecting samples to find gravity",
    FALLEN: "the robot is tilted by more than 60 degrees: it has fallen, or imu_rpy is wrong",
    UNCERTAIN: "the velocity is too uncertain",
    TURNS_CONTRADICT: "the legs contradict the IMU's turning: check leg order, hip signs and the gyro's scale",
    IMU_TURNED: "the legs contradict the IMU's rocking: check the yaw in imu_rpy, then leg order",
    LEGS_MISPLACED: "the feet are not under the robot: check the signs and zeros of the joints",
    JOINT_STUCK: "a joint is stuck on one value while the robot walks",
    FROZEN: "the input is frozen on one sample",
    NO_JOINTS: "no usable joint angles",
    NO_SAMPLES: "no usable IMU samples",
    IMU_STUCK: "an IMU axis is stuck on one value while the legs move",
    UPSIDE_DOWN: "gravity is upside down: the robot is on its back, or the IMU's mounting needs declaring in imu_rpy",
    ACCEL_IN_G: "acceleration averages about 1, so it is in g; m/s^2 is needed",
    NO_GRAVITY: "acceleration does not average 9.8 m/s^2; it must include gravity",
}

# Why a sample, or its joints, was dropped: indices into the estimator's counters.
NOT_FINITE, IMU_RANGE, ALL_ZERO, LATE, WILD_STAMP, JOINTS_NOT_FINITE, JOINTS_IN_DEGREES, JOINT_RANGE = range(8)
DROP_CAUSES = (
    "stamp or IMU value not finite",
    "IMU value out of range (a lone spike, or over 35 rad/s or 160 m/s^2; is the gyro in deg/s?)",
    "IMU all zero",
    "timing: stamp repeated or out of order",
    "timing: stamp far from its neighbours (or input slower than 9 Hz; is time in seconds?)",
    "joint angle not finite",
    "joint angle over 2 pi (garbage, or in degrees; radians are needed)",
    "joint angle that no leg can reach (calf angles must be negative, as in the URDF)",
)


def status_of(flags: int) -> Status:
    return Status.INVALID if flags >= STARTING else Status.DEGRADED if flags else Status.OK


def reasons_of(flags: int) -> list[str]:
    """The gravest first."""
    return [text for bit, text in reversed(REASONS.items()) if flags & bit]
