"""A mesh-free robot for MuJoCo, generated from its dimensions and a Go1's masses."""

from dataclasses import dataclass

import numpy as np

from attennkf_ros.core.maths.kinematics import FRONT, LEFT, LEGS
from attennkf_ros.sim.robots import ROBOTS, Robot

STEP_S = 0.001  # the rate of Unitree's motor loop


@dataclass(frozen=True)
class Body:
    """One robot as built, which is never quite the drawing."""

    robot: Robot
    geometry: dict[str, float]
    payload_kg: float = 0.0
    payload_x_m: float = 0.0
    joint_friction: float = 1.0  # share of the nominal friction loss

    @staticmethod
    def draw(rng: np.random.Generator, severity: float, robot: Robot = ROBOTS["go1"]) -> "Body":
        geometry = robot.model
        for name, sigma_m in (("thigh_length", 3e-4), ("calf_length", 8e-4), ("foot_radius", 8e-4)):
            geometry[name] += severity * rng.normal(0, sigma_m)
        payload_kg = rng.uniform(0, 4) * (rng.random() < 0.6)
        geometry["mass"] += payload_kg
        return Body(robot, geometry, payload_kg, rng.uniform(-0.1, 0.1), rng.uniform(0.1, 1.0))


def _leg(body: Body, leg: int) -> str:
    g, name, side = body.geometry, LEGS[leg], LEFT[leg]
    thigh, calf = g["thigh_length"], g["calf_length"]
    ranges = [f"{low} {high}" for low, high in body.robot.ranges_rad[leg]]
    return f"""
    <body pos="{FRONT[leg] * g["hip_x"]} {side * g["hip_y"]} 0">
      <joint axis="1 0 0" range="{ranges[0]}"/>
      <geom size="0.045" mass="0.68"/>
      <body pos="0 {side * g["thigh_offset"]} 0">
        <joint axis="0 1 0" range="{ranges[1]}"/>
        <inertial pos="0 {-side * 0.02} -0.03" mass="1.0" diaginertia="0.005 0.005 0.001"/>
        <body pos="0 0 {-thigh}">
          <joint axis="0 1 0" range="{ranges[2]}"/>
          <geom type="capsule" fromto="0 0 0 0 0 {-calf}" size="0.01" mass="0.136"/>
          <body name="{name}" pos="0 0 {-calf}">
            <geom name="{name}" size="{g["foot_radius"]}" mass="0.06"/>
            <site name="{name}" size="0.05"/>
          </body>
        </body>
      </body>
    </body>"""


def model_xml(body: Body, solref_s: float = 0.01, impratio: float = 100.0) -> str:
    """Each foot meets only its own floor pad, which ground.py moves."""
    pads = "".join(
        f'<body mocap="true" pos="0 0 -9"><geom name="pad_{leg}" type="plane" size="1 1 1"/></body>' for leg in LEGS
    )
    pairs = "".join(f'<pair geom1="pad_{leg}" geom2="{leg}" solref="{solref_s} 1"/>' for leg in LEGS)
    touch = "".join(f'<touch site="{leg}"/>' for leg in LEGS)
    return f"""
    <mujoco>
      <compiler angle="radian"/>
      <option timestep="{STEP_S}" cone="elliptic" impratio="{impratio}" tolerance="1e-6"/>
      <default><geom contype="0" conaffinity="0"/><joint armature="0.005" damping="0.02"/></default>
      <worldbody>
        <body name="base">
          <freejoint/>
          <geom type="box" size="0.13 0.09 0.055" mass="5.6"/>
          <geom size="0.05" pos="{body.payload_x_m} 0 0.08" mass="{body.payload_kg + 1e-6}"/>
          <site name="imu"/>
          {"".join(_leg(body, leg) for leg in range(4))}
        </body>
        {pads}
      </worldbody>
      <contact>{pairs}</contact>
      <sensor><accelerometer site="imu"/>{touch}</sensor>
    </mujoco>"""
