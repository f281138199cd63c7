"""Starting the estimator from a launch file without disturbing whatever else that launch runs."""

import inspect
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ament_index_python.packages import get_package_share_directory, get_packages_with_prefixes
from launch.actions import DeclareLaunchArgument, EmitEvent, GroupAction, IncludeLaunchDescription, OpaqueFunction
from launch.events.process import ShutdownProcess
from launch.launch_context import LaunchContext
from launch.launch_description import LaunchDescription
from launch.logging import get_logger
from launch.utilities import normalize_to_list_of_substitutions, perform_substitutions
from launch_ros.actions import Node

from attennkf_ros.errors import ConfigError
from attennkf_ros.ros.launch_plan import ARGUMENTS, ONLY_IF_PASSED, PACKAGE, Plan, make_plan


def _caller(kind: type) -> Any:
    """The nearest object of this kind on the call stack, or None.

    launch keeps every file's arguments in one dictionary. It has no way to ask which were passed to this file or
    what they replaced, and both are needed to share names such as params_file with Nav2.
    """
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        for value in frame.f_locals.values():
            if isinstance(value, kind):
                return value
    return None


def _passed(context: Any) -> dict[str, str]:
    """The arguments of the include that is running. `ros2 launch` too starts a file by including it."""
    include = _caller(IncludeLaunchDescription)
    if include is None:
        return dict(context.launch_configurations)
    names = [
        perform_substitutions(context, normalize_to_list_of_substitutions(name)) for name, _ in include.launch_arguments
    ]
    return {name: context.launch_configurations[name] for name in names}


def _nodes(plan: Plan) -> list[Any]:
    nodes: list[Any] = []
    environment = {name: value for name, value in (os.environ | plan.environment).items() if value}
    # Shutdown() would stop a driver too, and some drivers lay the robot down as they exit.
    stop_ours = EmitEvent(event=ShutdownProcess(process_matcher=lambda action: action in nodes))
    for process in plan.processes:
        if process.package not in get_packages_with_prefixes():
            get_logger(PACKAGE).error(f"{process.package} is not installed, so it is not started")
            continue
        node = Node(
            package=process.package,
            executable=process.executable,
            namespace=plan.namespace or None,
            remappings=process.remappings or None,
            parameters=[process.parameters] if process.parameters else None,
            arguments=process.arguments,
            # additional_env would also reach the launch's own ROS node, through putenv.
            env=environment if plan.environment else None,
            output="screen" if process.package == PACKAGE else "log",
            on_exit=[stop_ours] if process.essential else None,
        )
        nodes.append(node)
    return nodes


def _start(
    context: Any, robot: str, driver_topics: Mapping[str, str] | None, their_arguments: Sequence[str]
) -> list[Any]:
    logger, around = get_logger(PACKAGE), context.launch_configurations
    passed = {name: value for name, value in _passed(context).items() if name not in their_arguments}
    command_line = dict(text.split(":=", 1) for text in context.argv if ":=" in text)
    for name, (default, _) in ARGUMENTS.items():
        reaches_us = name in passed or (name in command_line and name not in ONLY_IF_PASSED)
        if not reaches_us and around[name] != default:
            logger.info(f"{name}:={around[name]} is another launch file's; to use it here, pass it to the include")
    config = Path(get_package_share_directory(PACKAGE)) / "config"
    try:
        plan = make_plan(passed, command_line, around.get("ros_namespace", "/"), config, robot, driver_topics)
        nodes = _nodes(plan)
    except (ConfigError, OSError, TypeError) as error:  # an exception would shut the whole launch down
        logger.error(f"the estimator is not started: {error}")
        return []
    for note in plan.notes:
        logger.info(note)
    return nodes


def describe(
    beside: Sequence[Any] = (),
    their_arguments: Sequence[str] = (),
    robot: str = "go1",
    driver_topics: Mapping[str, str] | None = None,
) -> Any:
    """The estimator's launch description, after the actions `beside`. It leaves all launch arguments as they were."""
    # A file is loaded before its arguments are set, so these are still the includer's values.
    loading = _caller(LaunchContext)
    before = dict(loading.launch_configurations) if loading else None

    def restore(context: Any) -> None:
        for name in _passed(context).keys() & {*ARGUMENTS, *their_arguments}:
            if before is not None and name in before:
                context.launch_configurations[name] = before[name]
            elif before is not None:
                del context.launch_configurations[name]

    declared = [
        DeclareLaunchArgument(name, default_value=value, description=doc) for name, (value, doc) in ARGUMENTS.items()
    ]
    scoped = GroupAction(
        [*beside, *declared, OpaqueFunction(function=_start, args=[robot, driver_topics, their_arguments])]
    )
    return LaunchDescription([scoped, OpaqueFunction(function=restore)])
