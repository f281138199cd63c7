"""What the node says as it starts."""

from pathlib import Path
from typing import Any

from numba.core import event

from attennkf_ros.config import NodeConfig
from attennkf_ros.estimator import Estimator
from attennkf_ros.support.version import version


class _CompileNotice(event.Listener):
    def __init__(self, logger: Any) -> None:
        self._logger, self._said = logger, False

    def on_start(self, event: Any) -> None:
        if not self._said:
            self._said = True
            self._logger.info("compiling the estimator, which can take a minute; later starts reuse the result")

    def on_end(self, event: Any) -> None:
        pass


def saying_if_it_compiles(logger: Any) -> Any:
    """A context manager. numba raises this event only for code that is not in the cache."""
    return event.install_listener("numba:compile", _CompileNotice(logger))


def start_line(estimator: Estimator, config: NodeConfig) -> str:
    robot = "from a URDF" if estimator.config.urdf else estimator.config.robot
    model = Path(estimator.compensator.network.path).name if estimator.compensator else "none"
    frames = " -> ".join(filter(None, (config.odom_frame, config.footprint_frame, config.base_link_frame)))
    return f"attennkf_ros {version()}: robot {robot}, model {model}, frames {frames}"
