"""Adversarial domain adaptation in the output or feature space."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from mmseg.registry import MODELS
from torch import Tensor

from ..models import Adapter
from ..models.adversarial import Discriminator
from ..ops.probabilities import compute_self_information, pool_to_grid
from ..ops.upsampled import resize_features
from ..utils.errors import InputError, check_choice
from .batch import Batch
from .part import Part
from .step import Step

SOURCE_DOMAIN = 0.0
TARGET_DOMAIN = 1.0
GAN_LOSSES: dict[str, Callable[..., Tensor]] = {
    "cross_entropy": F.binary_cross_entropy_with_logits,
    "least_squares": F.mse_loss,
}
INPUT_TRANSFORMS: dict[str, Callable[[Tensor], Tensor]] = {
    "softmax": lambda logits: logits.float().softmax(1),
    "entropy": compute_self_information,
    "plain": lambda maps: maps,
}


def compute_gan_loss(
    scores: Tensor, domain: float, weight: Tensor | None = None, loss: str = "cross_entropy"
) -> Tensor:
    """Compute the loss of a patch discriminator's scores against a domain label.

    Args:
        scores: (B, 1, h, w) discriminator output.
        domain: The label of all patches: `SOURCE_DOMAIN` or `TARGET_DOMAIN`.
        weight: (B, H, W) pixel weights, or None for uniform weights.
        loss: A key of `GAN_LOSSES`.

    Returns:
        (B,) weighted mean over the patches of each image.
    """
    losses = GAN_LOSSES[loss](scores, torch.full_like(scores, domain), reduction="none")
    patch_weight = torch.ones_like(scores) if weight is None else pool_to_grid(weight, scores.shape[2:])
    return (losses * patch_weight).sum((1, 2, 3)) / patch_weight.sum((1, 2, 3)).clamp_min(1e-6)


@MODELS.register_module()
class Adversarial(Part):
    """A regularizer for adversarial domain adaptation (AdaptSegNet, ADVENT).

    A discriminator learns to distinguish an output of the student in this objective (the target domain)
    from the same output in an earlier objective (the source domain). The student's loss is logged as
    `loss_<name>` and the discriminator's as `loss_<name>_discriminator`. Each has a gradient only for its
    own network.

    Args:
        like: The name of the earlier objective.
        output: 'logits', 'auxiliary', or a named output of an auxiliary head.
        maps: The discriminator's input, at the image's resolution: the output's 'softmax' (AdaptSegNet),
            the 'entropy' of each class (ADVENT), or its 'plain' values.
        weight: The factor on the student's loss.
        loss: The GAN loss: 'cross_entropy' or 'least_squares'.
        fade_steps: If positive, `weight` decays linearly to 0 over this number of steps (SE-GAN).
        entropy_gain: If set, the student's loss on an image is multiplied by
            (`entropy_gain` * the image's mean entropy)^2.
        in_channels: The channel count of `output`. The default is the number of classes.
        channels: The channel count of the discriminator's first layer.
        optimizer: Overrides for the discriminator's optimizer: Adam with lr=1e-4 and betas=(0.9, 0.99).
    """

    def __init__(
        self,
        like: str = "source",
        output: str = "logits",
        maps: str = "softmax",
        weight: float = 0.001,
        loss: str = "cross_entropy",
        fade_steps: int = 0,
        entropy_gain: float | None = None,
        in_channels: int | None = None,
        channels: int = 64,
        optimizer: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__()
        check_choice(GAN_LOSSES, loss, "loss")
        self.like = like
        self.output = output
        self.transform_input = check_choice(INPUT_TRANSFORMS, maps, "maps")
        self.weight = weight
        self.loss = loss
        self.fade_steps = fade_steps
        self.entropy_gain = entropy_gain
        self.in_channels = in_channels
        self.channels = channels
        self.optimizer = {"type": "Adam", "lr": 1e-4, "betas": (0.9, 0.99), **(optimizer or {})}

    def attach(self, student: Adapter, class_names: list[str]) -> None:
        in_channels = self.in_channels or len(class_names)
        self.discriminator = Discriminator(in_channels, self.channels, self.optimizer)

    def forward(self, features: Any, batch: Batch, step: Step) -> dict[str, Tensor]:
        target_output = step.student.compute_output(features, self.output)
        source_output = step.outputs.get(self.like, {}).get(self.output)
        if source_output is None:
            raise InputError(
                f"Adversarial: no earlier objective named '{self.like}' (`like`) computes "
                f"'{self.output}' (`output`)."
            )
        # The streams' crop sizes may differ, so both outputs are upsampled by a factor and not to a size.
        scale_factors = [
            image_side / output_side
            for image_side, output_side in zip(batch.label.shape[1:], target_output.shape[2:], strict=True)
        ]
        target_maps = self._prepare_input(target_output, scale_factors, step.student.align_corners)
        source_maps = self._prepare_input(source_output, scale_factors, step.student.align_corners)

        student_loss = compute_gan_loss(
            self.discriminator.forward_frozen(target_maps), SOURCE_DOMAIN, batch.weight, self.loss
        )
        if self.entropy_gain is not None:
            entropy = compute_self_information(step.student.logits(features).detach()).sum(1).mean((1, 2))
            student_loss = student_loss * (self.entropy_gain * entropy).square()
        if self.fade_steps:
            student_loss = student_loss * (1 - step.index / self.fade_steps).clamp_min(0)

        source_loss = compute_gan_loss(self.discriminator(source_maps), SOURCE_DOMAIN, loss=self.loss)
        target_loss = compute_gan_loss(
            self.discriminator(target_maps.detach()), TARGET_DOMAIN, batch.weight, self.loss
        )
        return {
            "": self.weight * student_loss.mean(),
            "_discriminator": (source_loss.mean() + target_loss.mean()) / 2,
        }

    def _prepare_input(self, output: Tensor, scale_factors: Sequence[float], align_corners: bool) -> Tensor:
        """Upsample a (B, C, h, w) output of the student and convert it to the discriminator's input."""
        size = [round(factor * side) for factor, side in zip(scale_factors, output.shape[2:], strict=True)]
        return self.transform_input(resize_features(output, size, align_corners))
