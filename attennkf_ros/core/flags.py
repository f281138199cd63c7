"""Why an estimate is not OK, as bits, and why a sample was dropped. status.py has the words for each."""

# These make the status DEGRADED.
SETTLING, NO_CONTACT, LEGS_DISAGREE, NETWORK_FAILED, REPEATING, BAD_SAMPLES = (1 << k for k in range(6))
LATE_SAMPLES, CARRIED, GYRO_BIAS, GYRO_SCALE, IMU_TILTED = (1 << k for k in range(6, 11))
ODD_LEG = 1 << 11  # and the next three bits, one for each leg
# From here on, INVALID.
STARTING, FALLEN, UNCERTAIN, TURNS_CONTRADICT, IMU_TURNED, LEGS_MISPLACED = (1 << k for k in range(15, 21))
JOINT_STUCK, FROZEN, NO_JOINTS, NO_SAMPLES, IMU_STUCK = (1 << k for k in range(21, 26))
UPSIDE_DOWN, ACCEL_IN_G, NO_GRAVITY = (1 << k for k in range(26, 29))

FIRST_INVALID = STARTING
ODD_LEGS = 0b1111 * ODD_LEG
# These do not upset the filter.
STEADY = BAD_SAMPLES | NO_CONTACT | LEGS_DISAGREE | LATE_SAMPLES | GYRO_BIAS | GYRO_SCALE | IMU_TILTED | ODD_LEGS
LOST = UNCERTAIN | FALLEN | IMU_STUCK  # there is nothing to move the pose by
NOT_COMPARABLE = SETTLING | NO_JOINTS | FALLEN | JOINT_STUCK | IMU_STUCK  # the legs and the IMU cannot be compared
DISPLACED = NO_CONTACT | CARRIED  # the robot may have been put on other ground
OF_THE_GYRO = GYRO_BIAS | GYRO_SCALE
MISCONFIGURED = TURNS_CONTRADICT | IMU_TURNED | LEGS_MISPLACED

# Why a sample, or its joints, was dropped: indices into the guard's counters.
DROP_CAUSES = 8
NOT_FINITE, IMU_RANGE, ALL_ZERO, LATE, WILD_STAMP, JOINTS_NOT_FINITE, JOINTS_IN_DEGREES, JOINT_RANGE = range(
    DROP_CAUSES
)
