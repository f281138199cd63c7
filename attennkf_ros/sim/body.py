"""A mesh-free robot for MuJoCo, generated from its dimensions and a Go1's masses."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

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
    solref_s: float = 0.0  # the time constant of the feet's contact, if it is not left to chance
    rolling_friction_m: float = 0.0

    @staticmethod
    def draw(rng: np.random.Generator, severity: float, robot: Robot = ROBOTS["go1"]) -> "Body":
        geometry = robot.model
        for name, sigma_m in (("thigh_length", 3e-4), ("calf_length", 8e-4), ("foot_radius", 8e-4)):
            geometry[name] += severity * rng.normal(0, sigma_m)
        payload_kg = rng.uniform(0, 4) * (rng.random() < 0.6)
        geometry["mass"] += payload_kg
        return Body(robot, geometry, payload_kg, rng.uniform(-0.1, 0.1), rng.uniform(0.1, 1.0))

    def with_springy_feet(self, rng: np.random.Generator) -> "Body":
        """Around those of unitree_mujoco's Go2 (0.02 s and 0.01 m), which sink at a landing and spring back."""
        return replace(self, solref_s=rng.uniform(0.012, 0.028), rolling_friction_m=rng.uniform(0.002, 0.012))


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
          <geom type="capsule" fromto="0 0 0 0 0 {-calf}" size="0.01" mass="0.136" contype="1"/>
          <body name="{name}" pos="0 0 {-calf}">
            <geom name="{name}" size="{g["foot_radius"]}" mass="0.06" contype="1"/>
            <site name="{name}" size="0.05"/>
          </body>
        </body>
      </body>
    </body>"""


def model_xml(
    body: Body,
    solref_s: float = 0.01,
    impratio: float = 100.0,
    treads: Sequence[tuple[float, float, float]] = (),
    friction: float = 1.0,
) -> str:
    """Each foot meets its own floor pad, which ground.py moves. Feet and calves also meet any solid `treads`."""
    contact = f'solref="{solref_s} 1" condim="{6 if body.rolling_friction_m else 3}"'
    rolling = body.rolling_friction_m
    boxes = "".join(
        f'<geom type="box" pos="{(start + end) / 2} 0 {top - 0.5}" size="{(end - start) / 2} 20 0.5" conaffinity="1" '
        f'priority="1" friction="{friction} {2 * rolling} {rolling}" {contact}/>'
        for start, end, top in treads
    )
    pads = "".join(
        f'<body mocap="true" pos="0 0 -9"><geom name="pad_{leg}" type="plane" size="1 1 1"/></body>' for leg in LEGS
    )
    contact += f' friction="1 1 {2 * rolling} {rolling} {rolling}"' if rolling else ""
    pairs = "".join(f'<pair geom1="pad_{leg}" geom2="{leg}" {contact}/>' for leg in LEGS)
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
        {pads}{boxes}
      </worldbody>
      <contact>{pairs}</contact>
      <sensor><accelerometer site="imu"/>{touch}</sensor>
    </mujoco>"""
