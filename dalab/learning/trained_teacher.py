"""A trained model as a fixed teacher."""

from mmseg.registry import MODELS
from torch import nn

from ..inference.loading import load_segmentor
from ..models import Adapter
from ..runs.run_directory import RunDirectory
from ..utils.errors import InputError, prefix_config_errors
from .teacher import Teacher


@MODELS.register_module()
class TrainedTeacher(Teacher):
    """A frozen teacher for knowledge distillation and self-training, of any architecture.

    Args:
        checkpoint: The run directory of a finished run with the same classes as the student.
    """

    def __init__(self, checkpoint: str) -> None:
        super().__init__()
        self.checkpoint = checkpoint

    def attach(self, student: Adapter, class_names: list[str]) -> None:
        with prefix_config_errors("learner.teacher.checkpoint"):
            config, classes = RunDirectory(self.checkpoint).read()
            if classes.names != class_names:
                raise InputError(
                    f"{self.checkpoint} was trained on other classes ({', '.join(classes.names)}) "
                    f"than `classes` ({', '.join(class_names)})."
                )
            self.segmentor = load_segmentor(config, classes, self.checkpoint).requires_grad_(False)

    def update_ema(self, student: nn.Module, update_count: int) -> None:
        """Do nothing: this teacher is not an EMA of the student."""
