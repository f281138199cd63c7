# Found by `attennkf tune NAME` on the validation split.
sr: {accel_noise: 0.189, accel_roughness: 0.0403, gyro_roughness: 0.212, kinematics_noise: 0.0146, foot_noise: 0.0226, contact_threshold: 0.123, slip_time: 0.0075, slip_speed: 0.0559, slip_noise: 0.604}
lc: {accel_noise: 0.0367, accel_roughness: 7.13, gyro_roughness: 0.108, kinematics_noise: 0.337, foot_noise: 0.00948, contact_threshold: 0.68}
gtsam: {accel_noise: 0.132, gyro_noise: 0.00102, kinematics_noise: 0.0561, foot_noise: 0.00645, contact_threshold: 0.161}
