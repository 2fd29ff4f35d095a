"""The base class of views, objectives, regularizers, labelers and teachers."""

from collections.abc import Mapping
from typing import Any

from mmseg.registry import MODELS
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from ..models import Adapter
from ..utils.errors import InputError, prefix_config_errors
from ..utils.registry import build_registered


class Part(nn.Module):
    """A component of a training method: a view, objective, regularizer, labeler or teacher.

    Keep all state in parameters and buffers, so that checkpoints contain it. Draw random numbers with
    torch, and do not read tensor values on the host, so that the step resumes exactly and can be captured
    in a CUDA graph. A submodule with an `own_optimizer` attribute, which holds an optimizer config, is
    trained by a separate optimizer.

    A regularizer is a part whose `forward(features, batch, step)` returns a scalar loss, or a dict of them
    keyed by a suffix of the loss name. A labeler is a part whose `forward(teacher, batch, step)` returns
    the pseudo-labelled `Batch`.
    """

    def get_streams(self) -> set[str]:
        """Return the names of the streams that this part reads. The default is none."""
        return set()

    def get_ground_truth_streams(self) -> set[str]:
        """Return the subset of `get_streams()` that must have ground-truth labels. The default is none."""
        return set()

    def get_pseudo_label_streams(self) -> set[str]:
        """Return the subset of `get_streams()` that needs pseudo-labels if unlabelled. The default is all."""
        return self.get_streams()

    def statistics(self) -> list[Tensor]:
        """Return the buffers that hold running statistics of the batches. The default is none.

        In distributed training, the learner averages them over all processes after each step.
        """
        return []

    def attach(self, student: Adapter, class_names: list[str]) -> None:
        """Create the state that depends on the student or on the classes.

        The learner calls this once, after the student's weights are initialised, and before it moves to
        the training device, builds the optimizers or loads a checkpoint.

        Args:
            student: The adapter of the student.
            class_names: The class names in the order of the class indices.
        """


class FrozenPart(Part):
    """A part whose submodules always stay in evaluation mode."""

    def train(self, mode: bool = True) -> Any:
        super().train(False)
        self.training = mode
        return self


def build_parts(configs: Mapping[str, Any] | None, key: str) -> nn.ModuleDict:
    """Build named parts in order.

    Args:
        configs: The config or module of each part by name. Entries that are None are skipped, which is
            how a config removes a part of its base.
        key: The config key of `configs`, for error messages.
    """
    if not isinstance(configs, Mapping | None):
        raise InputError(f"`{key}` must be a dict of named parts, but got a {type(configs).__name__}.")
    parts = nn.ModuleDict()
    for name, config in (configs or {}).items():
        if config is not None:
            with prefix_config_errors(f"{key}.{name}"):
                parts[name] = config if isinstance(config, nn.Module) else build_registered(MODELS, config)
    return parts


def build_optional_part(config: Mapping[str, Any] | None, key: str) -> Any:
    """Build the part under the config key `key`, or return None if `config` is None or empty."""
    if not config:
        return None
    with prefix_config_errors(key):
        return build_registered(MODELS, config)


def find_training_batch_norms(model: nn.Module) -> list[_BatchNorm]:
    """Return the batch normalisation layers of `model` that are in training mode."""
    return [module for module in model.modules() if isinstance(module, _BatchNorm) and module.training]


def get_last_stage(features: Any) -> Tensor:
    """Return the last (B, D, h, w) feature map. In evaluation mode, some backbones return only that one."""
    return features if isinstance(features, Tensor) else features[-1]
