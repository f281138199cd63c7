# Leg geometry in metres and total mass in kg, from the URDFs in unitreerobotics/unitree_ros.
go1: {hip_x: 0.1881, hip_y: 0.04675, thigh_offset: 0.08, thigh_length: 0.213, calf_length: 0.213, foot_radius: 0.02, mass: 13.1}
a1: {hip_x: 0.1805, hip_y: 0.047, thigh_offset: 0.0838, thigh_length: 0.2, calf_length: 0.2, foot_radius: 0.02, mass: 13.7}
go2:
  hip_x: 0.1934
  hip_y: 0.0465
  thigh_offset: 0.0955
  thigh_length: 0.213
  calf_length: 0.213
  foot_radius: 0.035  # under motion capture a Go2's feet creep 8 to 10 mm a step beyond the rolling of their ball
  ball_radius: 0.022
  mass: 16.1
  imu_position: [-0.02557, 0.0, 0.04232]
aliengo: {hip_x: 0.2407, hip_y: 0.051, thigh_offset: 0.0868, thigh_length: 0.25, calf_length: 0.25, foot_radius: 0.0265, mass: 24.9}
b2:
  hip_x: 0.3285
  hip_y: 0.072
  thigh_offset: 0.11973
  thigh_length: 0.35
  calf_length: 0.35
  foot_radius: 0.032
  mass: 74.6
  imu_position: [0.0, -0.02341, 0.04927]
