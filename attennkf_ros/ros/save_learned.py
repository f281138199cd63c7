"""The service that writes the calibration learned from an outside pose to a new settings file."""

import tempfile
import time
from collections.abc import Mapping
from typing import Any

from rclpy.node import Node
from std_srvs.srv import Trigger

from attennkf_ros.estimator import Estimator
from attennkf_ros.settings.file import settings_text, user_folder


def offer_saving(node: Node, estimator: Estimator, settings: Mapping[str, Any]) -> None:
    """`settings` are those that the node was given, which the file repeats."""

    def save(_: Any, response: Any) -> Any:
        if not (learned := estimator.fusion.learned(estimator.config)):
            response.message = f"nothing clearly needs to change, so nothing is written; poses: {estimator.fusion}"
            return response
        folder = user_folder()
        try:
            folder.mkdir(parents=True, exist_ok=True)
            prefix = time.strftime("learned_%Y%m%d_%H%M%S_")
            with tempfile.NamedTemporaryFile("w", -1, "utf-8", None, ".yaml", prefix, folder, delete=False) as file:
                file.write(settings_text({**settings, **learned}))
        except OSError as error:
            response.message = f"cannot write in {folder}: {error.strerror}"
        else:
            response.success, response.message = True, file.name
        return response

    node.create_service(Trigger, "~/save_learned", save)
