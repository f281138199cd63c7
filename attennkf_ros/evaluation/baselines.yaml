# Found by `attennkf tune NAME` on the validation split.
sr: {accel_noise: 0.152, accel_roughness: 0.0471, gyro_roughness: 0.157, kinematics_noise: 0.0075, foot_noise: 0.0126, contact_threshold: 0.0531, slip_time: 0.00976, slip_speed: 0.0985, slip_noise: 0.308}
lc: {accel_noise: 0.0367, accel_roughness: 7.13, gyro_roughness: 0.108, kinematics_noise: 0.337, foot_noise: 0.00948, contact_threshold: 0.68}
gtsam: {accel_noise: 0.176, gyro_noise: 0.00101, kinematics_noise: 0.0483, foot_noise: 0.00862, contact_threshold: 0.559}
