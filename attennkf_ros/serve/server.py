"""The live estimator on a Go2's LowState. Its only writers are those of the estimate and the status."""

import logging
import time
from collections.abc import Mapping
from typing import Any

from attennkf_ros.config import make_configs
from attennkf_ros.drivers.unitree import DEFAULT_TOPICS, GO2_ROBOTS, GO2_STATE
from attennkf_ros.errors import ConfigError
from attennkf_ros.live.loop import LiveEstimator
from attennkf_ros.live.start import start_estimator
from attennkf_ros.serve.link import DdsLink, DdsSource
from attennkf_ros.system.process import Running

log = logging.getLogger("attennkf")
NEED_ROS = ("force_topic", "contact_topic", "pose_topic")
DISCOVERY_S = 0.3  # from joining the domain; Cyclone DDS answers a newcomer within about 0.1 s


def serve(interface: str, domain: int, settings: Mapping[str, Any]) -> None:
    config, inputs, outputs = make_configs({"robot": "go2", "source": "low_state", **settings})
    if config.robot not in GO2_ROBOTS or inputs.source != "low_state":
        raise ConfigError(f"serve reads only a Go2's or a B2's LowState, not a {config.robot}'s {inputs.source}")
    if unserved := [name for name in NEED_ROS if settings.get(name)]:
        raise ConfigError(f"{unserved[0]} needs the ROS node; serve reads only LowState")
    link, joined_at = DdsLink(interface, domain), time.monotonic()
    with Running() as running:
        live = LiveEstimator(start_estimator(config, outputs, log, running), inputs, outputs, link, log)
        log.info(f"serving {', '.join(watch.topic.name for watch in live.outputs.watches)} {link.place}")
        time.sleep(max(joined_at + DISCOVERY_S - time.monotonic(), 0))
        live.listen_first()
        live.spin(DdsSource(link, inputs.state_topic or DEFAULT_TOPICS[GO2_STATE], live.messages), running)
