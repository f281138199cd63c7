"""What the live estimator needs of a middleware. rclpy and the cyclonedds package each provide it."""

from collections.abc import Callable
from typing import Protocol

from attennkf_ros.live.freshness import Backlog

ODOMETRY = "nav_msgs/msg/Odometry"
SPORT_STATE = "unitree_go/msg/SportModeState"
STATUS = "diagnostic_msgs/msg/DiagnosticStatus"

WAIT_NS = 10_000_000  # half the service period, so that the loop keeps its schedule without input
INPUT_DEPTH = 1000  # half a second at 2000 Hz, so that a stall loses nothing
OUTPUT_DEPTH = 200  # 0.4 s at 500 Hz, for a reliable reader that stalls
OVERHEARD_DEPTH = 24  # sampling the latest few messages finds a rival soon enough, without reading our own 500 a second


class Log(Protocol):
    def info(self, text: str, /) -> object: ...

    def warning(self, text: str, /) -> object: ...

    def error(self, text: str, /) -> object: ...


class Topic(Protocol):
    """One that the estimator publishes, as serialised messages."""

    name: str

    @property
    def send(self) -> Callable[[bytes], None]: ...

    def offer(self, offered: bool) -> None:
        """Withdraw the publisher, with any message that it has latched, or bring it back."""

    def count_subscribers(self) -> int: ...

    def count_other_publishers(self) -> int: ...

    def overhear(self, listening: bool) -> list[bytes]:
        """The latest new messages, which may include ours. There is a subscription only while `listening`."""


class Link(Protocol):
    def advertise(self, name: str, kind: str) -> Topic:
        """`kind` is a ROS type's name. STATUS is latched."""


class Source(Protocol):
    """Subscriptions that are drained into a MessageInput."""

    topic: str
    backlog: Backlog
    fault: str  # why no estimate from it can be trusted; empty if there is no such reason

    def pump(self) -> None:
        """Wait up to WAIT_NS for a sample, and handle it."""

    def discover(self) -> None:
        """Look at the graph."""

    def awaited(self) -> list[str]:
        """What is missing, beyond samples."""
