# Remove the # before a setting to change it.
/**:
  ros__parameters:

    # --- Settings of the estimator. SI units.

    # Geometry profile. A fine-tuned model fits only its own robot. One of: go1, a1, go2, aliengo, b2.
    robot: "go2"

    # A URDF file to use in the profile's place. For the node, robot_description takes that.
    # urdf: ""

    # Hip joint ahead of the base, m.
    # hip_x: 0.1934

    # Hip joint beside the base, m.
    # hip_y: 0.0465

    # Thigh outboard of the hip joint, m.
    # thigh_offset: 0.0955

    # Thigh length, m.
    # thigh_length: 0.213

    # Knee to the foot's centre, m.
    # calf_length: 0.213

    # Radius on which the foot rolls, m.
    # foot_radius: 0.035

    # Total mass, kg; scales contact evidence from torque.
    # mass: 16.1

    # The IMU in the base frame, m.
    # imu_position: [-0.02557, 0.0, 0.04232]

    # The IMU's roll, pitch and yaw in the base frame, rad.
    # imu_rpy: [0.0, 0.0, 0.0]

    # Multiplies the gyro's readings.
    # gyro_scale: [1.0, 1.0, 1.0]

    # The gyro's bias about the base's z until rest shows it, rad/s.
    # gyro_yaw_bias: 0.0

    # How much older joint angles are than IMU data of the same stamp, s.
    # joint_delay: 0.0

    # Multiplies the horizontal distance walked, and the velocity.
    # stride_scale: 1.0

    # Apply AttenNC. When false, /odom equals /odom_raw.
    # compensate: true

    # AttenNC's ONNX file; empty for the shipped one. It brings its noise settings.
    # compensator_model: ""

    # The contact estimator's ONNX file; empty for the shipped one.
    # contact_model: ""

    # Estimate leg compliance from force or torque, and remove its effect.
    # remove_leg_give: true

    # Hold the feet of /odom at one height. Wrong on stairs. Needs compensate.
    # level_floor: false

    # Calibrate /odom online from an outside pose. If false, it can only be saved.
    # apply_learned: true

    # Added to an outside pose's stamp, s.
    # pose_time_offset: 0.0

    # Gyro noise, rad/s/sqrt(Hz).
    # gyro_noise: 0.0004

    # Accelerometer noise, m/s^2/sqrt(Hz).
    # accel_noise: 0.07

    # Share of the gyro's change between samples that is noise.
    # gyro_roughness: 0.2

    # Share of the accelerometer's change between samples that is noise.
    # accel_roughness: 0.45

    # Gyro bias random walk, rad/s/sqrt(s).
    # gyro_bias_walk: 1.0e-05

    # Accelerometer bias random walk, m/s^2/sqrt(s).
    # accel_bias_walk: 0.001

    # Likely size of the accelerometer's bias at start-up, m/s^2.
    # accel_bias_sigma: 0.1

    # Error of a foot position from the joint angles, m.
    # kinematics_noise: 0.0025

    # Wander of a planted foot, m/sqrt(s).
    # foot_noise: 0.0018

    # A foot's vertical wander over its horizontal wander.
    # foot_vertical_share: 0.19

    # Extra wander of a foot that has just landed, m/sqrt(s).
    # touchdown_noise: 0.029

    # Time constant with which that fades, s.
    # touchdown_time: 0.095

    # Extra wander per unit of foot speed, sqrt(s).
    # slip_gain: 0.25

    # Vertical wander per unit of expected sinking, sqrt(s).
    # expected_slip_gain: 0.15

    # Time constant of the foot speed that judges slip, s.
    # slip_time: 0.0038

    # Contact probability above which a foot is down.
    # contact_threshold: 0.53

    # --- How a driver's messages are read, live or from a bag.

    # topics (Imu and JointState), or Unitree's LowState or HighState. One of: topics, low_state, high_state.
    source: "low_state"

    # sensor_msgs/Imu. Unless set, this and the next are in the node's namespace.
    # imu_topic: "/imu"

    # sensor_msgs/JointState; velocity and effort may be empty.
    # joint_states_topic: "/joint_states"

    # LowState or HighState topic; empty for /low_state or /high_state.
    # state_topic: ""

    # Optional std_msgs array of four foot forces in any unit, FR FL RR RL.
    # force_topic: ""

    # Optional std_msgs array of four contact flags, FR FL RR RL.
    # contact_topic: ""

    # Your names for these joints. The snt-arg and legged_control names are known too.
    # joint_names: ["FR_hip_joint", "FR_thigh_joint", "FR_calf_joint", "FL_hip_joint", "FL_thigh_joint", "FL_calf_joint", "RR_hip_joint", "RR_thigh_joint", "RR_calf_joint", "RL_hip_joint", "RL_thigh_joint", "RL_calf_joint"]

    # --- What the node publishes.

    # The odometry's topic; change it to run beside a controller that has its own.
    # odom_topic: "odom"

    # unitree_go/SportModeState; empty for none.
    # sport_state_topic: "~/sportmodestate"

    # The frame of its velocity. One of: world, body.
    # sport_state_velocity: "world"

    # The world-fixed frame.
    # odom_frame: "odom"

    # The trunk's frame; the official URDF calls it base.
    # base_link_frame: "base_link"

    # If set, a planar frame between those two, such as base_footprint for Nav2.
    # footprint_frame: ""

    # Broadcast odom_frame -> base_link_frame. Can be changed while running.
    # publish_tf: true

    # An outside pose, from SLAM, motion capture or GPS, to fuse into /odom_map.
    # pose_topic: ""

    # What that is the pose of; empty for the message's child frame, or the base.
    # pose_child_frame: ""

    # The frame of that pose, with z up.
    # map_frame: "map"

    # Broadcast map_frame -> odom_frame, unless another node does.
    # publish_map_tf: false

    # Silence after which /odom_status turns to error, s.
    # sensor_timeout: 0.08
