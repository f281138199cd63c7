# A column map, here for the Go1 logs published with SEROW: attennkf replay LOG --column-map THIS_FILE
# {} stands for the axis (x), the joint (FR_hip) or the leg (FR). One column can be named too: `gyro_x: wx`.
t: Time(s)
gyro: BaseW{}
accel: BaseA{}
q: JointPos{}
force: "{}_Force"
