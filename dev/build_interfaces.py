"""Generate the named packages of dev/interfaces into this virtual environment, unless they import already."""

import importlib.util
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import numpy as np

PREFIX = Path(sys.prefix)
SITE = Path(sysconfig.get_path("purelib"))
MANIFEST = """<package format="3">
  <name>{name}</name><version>0.0.0</version><description>Generated for tests</description>
  <maintainer email="maintainers@attennkf.invalid">attennkf_ros maintainers</maintainer><license>Apache-2.0</license>
  <member_of_group>rosidl_interface_packages</member_of_group>
</package>"""
CMAKE = """cmake_minimum_required(VERSION 3.12)
project({name})
find_package(ament_cmake REQUIRED)
find_package(rosidl_default_generators REQUIRED)
find_package(geometry_msgs REQUIRED)
rosidl_generate_interfaces({name} {files} DEPENDENCIES geometry_msgs)
ament_package()
"""


def repoint_includes() -> None:
    """The wheels' CMake files name the include folders of the machine that built them."""
    for path in (PREFIX / "share").rglob("*Export.cmake"):
        text = path.read_text()
        fixed = re.sub(r'/[^;"]*/numpy/_?core/include', np.get_include(), text)
        fixed = re.sub(r'/[^;"]*/include/python3\.\d+', sysconfig.get_path("include"), fixed)
        if fixed != text:
            path.write_text(fixed)


def build(name: str) -> None:
    prefixes = os.pathsep.join(filter(None, [str(PREFIX), os.environ.get("AMENT_PREFIX_PATH")]))
    path = f"{PREFIX / 'bin'}{os.pathsep}{os.environ['PATH']}"
    environment = {**os.environ, "AMENT_PREFIX_PATH": prefixes, "CMAKE_PREFIX_PATH": prefixes, "PATH": path}
    with tempfile.TemporaryDirectory() as scratch:
        source, binary = Path(scratch) / name, Path(scratch) / "build"
        shutil.copytree(Path(__file__).parent / "interfaces" / name, source)
        files = " ".join(f"msg/{file.name}" for file in (source / "msg").iterdir())
        (source / "package.xml").write_text(MANIFEST.format(name=name))
        (source / "CMakeLists.txt").write_text(CMAKE.format(name=name, files=files))
        options = {
            "CMAKE_INSTALL_PREFIX": PREFIX,
            "CMAKE_INSTALL_RPATH": PREFIX / "lib",
            "Python3_EXECUTABLE": sys.executable,
            "PYTHON_INSTALL_DIR": SITE.relative_to(PREFIX),
            "BUILD_TESTING": "OFF",
        }
        for command in (
            ["cmake", "-S", source, "-B", binary, *(f"-D{key}={value}" for key, value in options.items())],
            ["cmake", "--build", binary, "--target", "install", "--parallel", str(os.cpu_count())],
        ):
            result = subprocess.run(command, env=environment, capture_output=True, text=True)
            if result.returncode:
                sys.exit(
                    f"{result.stdout[-2000:]}{result.stderr[-4000:]}\ncould not generate {name}; it needs g++ and make"
                )


def is_complete(name: str) -> bool:
    """A package from an earlier checkout may lack a message."""
    wanted = [file.stem for file in (Path(__file__).parent / "interfaces" / name / "msg").iterdir()]
    check = f"from {name}.msg import {', '.join(wanted)}"
    return not subprocess.run([sys.executable, "-c", check], capture_output=True).returncode


if __name__ == "__main__":
    for package in sys.argv[1:]:
        if importlib.util.find_spec("rclpy") and not is_complete(package):
            repoint_includes()
            build(package)
