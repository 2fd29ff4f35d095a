"""Recording a run's scalars and images."""

from collections.abc import Mapping

import numpy as np
from mmengine.dist import is_main_process
from mmengine.logging import MMLogger
from mmengine.visualization import Visualizer

from ..runs.run_directory import RunDirectory


class RunRecorder:
    """Sends values to the run's log, its `history.jsonl` and the visualizer's backends."""

    def __init__(self, run_directory: RunDirectory, visualizer: Visualizer, logger: MMLogger) -> None:
        self.run_directory = run_directory
        self.visualizer = visualizer
        self.logger = logger

    def record_scalars(self, step: int, group: str, values: Mapping[str, float]) -> None:
        """Record each of `values` under the name `<group>/<name>`."""
        tagged_values = {f"{group}/{name}": value for name, value in values.items()}
        self.visualizer.add_scalars(tagged_values, step=step)
        if is_main_process():
            self.run_directory.append_history(step, tagged_values)

    def record_image(self, step: int, name: str, image: np.ndarray) -> None:
        """Record an (H, W, 3) RGB `image`."""
        self.visualizer.add_image(name, image, step=step)

    def record_message(self, message: str) -> None:
        self.logger.info(message)
