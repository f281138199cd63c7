"""Metadata lives here because colcon cannot read a [project] table."""

from glob import glob

from setuptools import find_packages, setup

NAME = "attennkf_ros"
# `make test-oldest` runs exactly these lower bounds. numba 0.55 cannot nest an array of records in a record.
CORE = ["numpy>=1.22", "scipy>=1.8", "numba>=0.57", "onnxruntime>=1.16", "PyYAML>=5.4", "tqdm>=4.57"]
CORE += ["orjson>=3.8.0"]  # replay writes its numbers with it; the node does without
TOOLS = ["rosbags>=0.11", "mcap>=1.1", "lz4", "zstandard", "matplotlib>=3.5", "bokeh>=3.4.0"]
# Trajectories differ between versions, so each Python has one. The published figures are from 4.2.0.
SIM = ["mujoco==4.2.0; python_version >= '3.11'", "mujoco==3.17.0; python_version < '3.11'"]
TEST = ["pytest>=6.2.5", "hypothesis>=6.36", "playwright", "marionette-driver"]

setup(
    name=NAME,
    version="0.4.0",
    description="Proprioceptive odometry for the Unitree Go1, Go2 and other quadrupeds",
    license="Apache-2.0",
    packages=find_packages(include=[f"{NAME}*"]),
    package_data={NAME: ["*.yaml", "*/*.yaml", *(f"offline/report/*.{kind}" for kind in ("html", "css", "js"))]},
    data_files=[
        ("share/ament_index/resource_index/packages", [f"resource/{NAME}"]),
        (f"share/{NAME}", ["package.xml"]),
        *((f"share/{NAME}/{folder}", glob(f"{folder}/*.*")) for folder in ("launch", "config", "models")),
    ],
    python_requires=">=3.10",
    install_requires=CORE,
    extras_require={
        "tools": TOOLS,
        "sim": SIM,
        "train": [*SIM, "torch>=2.5,<2.14", "onnx", "threadpoolctl"],
        "tune": [*SIM, "cma"],
        "peers": ["gtsam==4.3.0; python_version >= '3.11'", "evo"],
        "serve": ["cyclonedds>=0.10.2"],
        "sdk": ["unitree-legged-sdk==3.8.20231105"],
        "test": [*TEST, "pytest-xdist", "ruff", "mypy", "import-linter", "types-PyYAML", "types-tqdm"],
    },
    entry_points={
        "console_scripts": [
            f"attennkf = {NAME}.cli.main:main",
            f"estimator_node = {NAME}.ros.estimator_node:main",
            f"sim_node = {NAME}.demo.sim_node:main",
            f"sdk_bridge_node = {NAME}.ros.sdk_bridge_node:main",
            f"waypoint_controller = {NAME}.ros.waypoint_controller:main",
        ]
    },
)
