# Found by `attennkf tune NAME` on the validation split.
sr: {accel_noise: 0.176, accel_roughness: 0.00338, gyro_roughness: 0.0125, kinematics_noise: 0.0293, foot_noise: 0.0151, contact_threshold: 0.079, slip_time: 0.00251, slip_speed: 0.00684, slip_noise: 0.555}
lc: {accel_noise: 1.58, accel_roughness: 3.34, gyro_roughness: 0.218, kinematics_noise: 0.213, foot_noise: 0.00855, contact_threshold: 0.847}
gtsam: {accel_noise: 0.132, gyro_noise: 0.00102, kinematics_noise: 0.0561, foot_noise: 0.00645, contact_threshold: 0.161}
sr_rolling: {accel_noise: 0.139, accel_roughness: 0.0526, gyro_roughness: 0.00115, kinematics_noise: 0.0216, foot_noise: 0.00724, contact_threshold: 0.196, slip_time: 0.00255, slip_speed: 0.00389, slip_noise: 0.145}
linear_kf: {accel_noise: 0.128, kinematics_noise: 0.125, foot_noise: 0.0158, contact_threshold: 0.877, velocity_noise: 16.0, height_noise: 6.81, swing_factor: 1810000.0}
