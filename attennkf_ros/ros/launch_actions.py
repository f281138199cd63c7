"""Starting the estimator from a launch file without disturbing whatever else that launch runs."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ament_index_python.packages import get_package_share_directory, get_packages_with_prefixes
from launch.actions import DeclareLaunchArgument, EmitEvent, GroupAction, OpaqueFunction, RegisterEventHandler
from launch.event_handlers import OnShutdown
from launch.events.process import ShutdownProcess
from launch.launch_description import LaunchDescription
from launch.logging import get_logger
from launch_ros.actions import Node

from attennkf_ros.errors import ConfigError
from attennkf_ros.ros.launch_plan import ARGUMENTS, ONLY_IF_PASSED, PACKAGE, Plan, make_plan
from attennkf_ros.ros.launch_scope import Scope


def _failing_at_the_end(reason: str) -> Any:
    """launch exits with 1 only after an exception, which stops every process. So it is raised once none is left."""

    def on_shutdown(event: Any, _: Any) -> None:
        if event.reason == "idle":
            raise ConfigError(reason)

    return RegisterEventHandler(OnShutdown(on_shutdown=on_shutdown))


def _nodes(plan: Plan) -> list[Any]:
    nodes: list[Any] = []
    dependent: list[Any] = []
    environment = {name: value for name, value in (os.environ | plan.environment).items() if value}

    def on_essential_exit(event: Any, _: Any) -> list[Any]:
        # Shutdown() would stop a driver too, and some drivers lay the robot down as they exit.
        stop_ours = EmitEvent(event=ShutdownProcess(process_matcher=lambda action: action in dependent))
        return [stop_ours, _failing_at_the_end(f"{event.process_name} failed")] if event.returncode else [stop_ours]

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
            on_exit=on_essential_exit if process.essential else None,
        )
        nodes.append(node)
        dependent += [] if process.outlives else [node]
    return nodes


def _start(
    context: Any, scope: Scope, robot: str, driver_topics: Mapping[str, str] | None, their_arguments: Sequence[str]
) -> list[Any]:
    logger, around = get_logger(PACKAGE), context.launch_configurations
    command_line = dict(text.split(":=", 1) for text in context.argv if ":=" in text)
    if (passed := scope.passed(context)) is None:  # launch's usual rule: every argument in sight counts
        passed = {name: around[name] for name in ARGUMENTS}
        command_line["params_file"] = passed.pop("params_file")  # which may be Nav2's, and is then passed over
    passed = {name: value for name, value in passed.items() if name not in their_arguments}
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
        return [_failing_at_the_end("the estimator was not started")]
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
    description = LaunchDescription()
    scope = Scope(description)
    declared = [
        DeclareLaunchArgument(name, default_value=value, description=doc) for name, (value, doc) in ARGUMENTS.items()
    ]
    start = OpaqueFunction(function=_start, args=[scope, robot, driver_topics, their_arguments])
    description.add_action(GroupAction([*beside, *declared, start]))
    description.add_action(OpaqueFunction(function=scope.restore, args=[{*ARGUMENTS, *their_arguments}]))
    return description
