"""Making the live estimator, and what it says as it starts."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from numba.core import event

from attennkf_ros.config import Config, NodeConfig
from attennkf_ros.estimator import Estimator
from attennkf_ros.live.link import Log
from attennkf_ros.system.process import Running
from attennkf_ros.system.version import version

COMPILING = "compiling the estimator, which can take a minute; later starts reuse the result"


class PromptEstimator(Estimator):
    """Only the next step needs AttenNC's answer, so it waits for `catch_up`, after the estimate is sent."""

    _forget: bool | None = None  # None while no run is due

    def run_compensator(self, forget: bool = False) -> None:
        self._forget = forget

    def catch_up(self) -> None:
        if self._forget is not None:
            forget, self._forget = self._forget, None
            super().run_compensator(forget)

    def reset(self) -> None:
        self._forget = None
        super().reset()


class _CompileNotice(event.Listener):
    def __init__(self, log: Log, repeat: Callable[[], None]) -> None:
        self._log, self._repeat, self._said = log, repeat, False

    def on_start(self, event: Any) -> None:
        if not self._said:
            self._said = True
            self._log.info(COMPILING)
        self._repeat()

    def on_end(self, event: Any) -> None:
        pass


def saying_if_it_compiles(log: Log, repeat: Callable[[], None] = lambda: None) -> Any:
    """A context manager. numba raises this event for each function that is not in the cache, and `repeat` follows."""
    return event.install_listener("numba:compile", _CompileNotice(log, repeat))


def start_estimator(
    config: Config, outputs: NodeConfig, log: Log, running: Running, compiling: Callable[[], None] = lambda: None
) -> PromptEstimator:
    """It compiles now, before anything is subscribed."""
    with saying_if_it_compiles(log, compiling), running.stoppable_at_once():
        estimator = PromptEstimator(config)
    robot = "from a URDF" if config.urdf else config.robot
    model = Path(estimator.compensator.network.path).name if estimator.compensator else "none"
    frames = " -> ".join(filter(None, (outputs.odom_frame, outputs.footprint_frame, outputs.base_link_frame)))
    log.info(f"attennkf_ros {version()}: robot {robot}, model {model}, frames {frames}")
    return estimator
