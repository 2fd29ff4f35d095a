"""Objectives, each of which runs one forward pass of the student and returns named losses."""

from collections.abc import Mapping
from typing import Any

import torch
from mmseg.registry import MODELS
from torch import Tensor

from ..ops.probabilities import pool_to_grid
from ..utils.errors import InputError
from .batch import Batch
from .part import Part, build_optional_part, build_parts
from .step import Step
from .views import apply_views

PartConfigs = Mapping[str, Any] | None


class Objective(Part):
    """The base class of objectives: losses from one forward pass of the student on one stream.

    A subclass implements `losses`. If `stream` is unlabelled, its batch has the teacher's pseudo-labels.
    Subclass `Unsupervised` for losses that need no labels and no teacher.

    Args:
        stream: The name of the stream.
        views: Named augmentations of the batch, applied in order.
        regularizers: Named additional losses on the same features, which share the forward and backward
            pass. Each is logged as `loss_<name>`.
        weight: The factor on all losses, including the regularizers.
        ramp_steps: The length of a ramp-up, in which `weight` is multiplied by
            exp(-5 (1 - step / ramp_steps)^2).

    Attributes:
        stream (str): The name of the stream.
        views (nn.ModuleDict): The views by name.
        regularizers (nn.ModuleDict): The regularizers by name.
        weight (float): The factor on all losses.
        ramp_steps (int): The length of the ramp-up, or 0.
    """

    def __init__(
        self,
        stream: str,
        views: PartConfigs = None,
        regularizers: PartConfigs = None,
        weight: float = 1.0,
        ramp_steps: int = 0,
    ) -> None:
        super().__init__()
        self.stream = stream
        self.weight = weight
        self.ramp_steps = ramp_steps
        self.views = build_parts(views, "views")
        self.regularizers = build_parts(regularizers, "regularizers")

    def get_streams(self) -> set[str]:
        """Return `{stream}`. Views and regularizers declare the streams that they read themselves."""
        return {self.stream}

    def losses(self, features: Any, batch: Batch, step: Step) -> dict[str, Tensor]:
        """Compute this objective's losses, before `weight` and the ramp-up are applied.

        Args:
            features: The output of the student's backbone and neck on `batch.image`, usually a sequence
                of (B, D, h, w) maps. `step.student.logits(features)` gives the (B, C, h, w) logits.
            batch: The result of `prepare_batch`.
            step: The current training step.

        Returns:
            Scalar losses by name. Start each name with `loss`, so that it counts towards the logged total.
        """
        raise NotImplementedError

    def get_title(self) -> str:
        """Return the caption of this objective's row in the training images: the stream and view names."""
        return ", ".join([self.stream, *self.views])

    def prepare_batch(self, step: Step) -> Batch:
        """Return the student's input: the stream's batch, pseudo-labelled if needed, after the views."""
        if self.stream in self.get_pseudo_label_streams():
            batch = step.get_labelled_batch(self.stream)
        else:
            batch = step.batches[self.stream]
        return apply_views(self.views, batch, step)

    def forward(self, step: Step) -> dict[str, Tensor]:
        """Run the student, and return the weighted scalar losses of `losses` and the regularizers by name.

        The learner backpropagates their sum before it runs the next objective.
        """
        batch = self.prepare_batch(step)
        features = step.student.extract_features(batch.image, batch.depth, batch.tokens, batch.past)
        losses = self.losses(features, batch, step)
        for name, regularizer in self.regularizers.items():
            result = regularizer(features, batch, step)
            losses_by_suffix = result if isinstance(result, dict) else {"": result}
            for suffix, loss in losses_by_suffix.items():
                losses[f"loss_{name}{suffix}"] = loss
        loss_weight: Tensor | float = self.weight
        if self.ramp_steps:
            remaining_ratio = (1 - step.index / self.ramp_steps).clamp_min(0)
            loss_weight = self.weight * (-5 * remaining_ratio**2).exp()
        return {name: loss_weight * loss for name, loss in losses.items()}


@MODELS.register_module()
class Supervised(Objective):
    """Supervised training on a labelled stream, with the `loss_decode` of each decode and auxiliary head."""

    def get_ground_truth_streams(self) -> set[str]:
        return {self.stream}

    def losses(self, features: Any, batch: Batch, step: Step) -> dict[str, Tensor]:
        step.add_visualization(self.get_title(), batch)
        return step.student.compute_losses(features, batch.label, batch.weight, step.index)


@MODELS.register_module()
class Consistency(Objective):
    """Consistency regularisation with hard labels (self-training).

    The loss is the pixel-weighted cross-entropy between the student's prediction on the augmented batch
    and the labels or pseudo-labels, which are computed before the views.

    Args:
        *args: The arguments of `Objective`.
        class_weights: A view, such as `BalancedWeights`, that applies to this loss but not to the
            regularizers.
        **options: The options of `Objective`.
    """

    def __init__(self, *args: Any, class_weights: Mapping[str, Any] | None = None, **options: Any) -> None:
        super().__init__(*args, **options)
        self.class_weights = build_optional_part(class_weights, "class_weights")

    def losses(self, features: Any, batch: Batch, step: Step) -> dict[str, Tensor]:
        step.add_visualization(self.get_title(), batch, step.student.logits(features))
        weight = batch.weight if self.class_weights is None else self.class_weights(batch, step).weight
        return {"loss_ce": step.student.compute_cross_entropy(features, batch.label, weight)}


@MODELS.register_module()
class TwoViewConsistency(Consistency):
    """`Consistency` on two augmentations of each image, with complementary channel dropout (UniMatch V2).

    The features of one augmentation keep a random half of the channels, scaled by 2, and those of the
    other keep the remaining channels. Half of the pairs have no dropout.
    """

    def prepare_batch(self, step: Step) -> Batch:
        first_view = super().prepare_batch(step)
        second_view = super().prepare_batch(step)
        return first_view.concatenate_samples(second_view)

    def losses(self, features: Any, batch: Batch, step: Step) -> dict[str, Tensor]:
        pair_count = len(batch) // 2
        channel_count = features[-1].shape[1]
        kept_in_first_view = batch.image.new_empty(pair_count, channel_count, 1, 1).uniform_() < 0.5
        has_dropout = batch.image.new_empty(pair_count).uniform_().argsort() >= pair_count // 2
        signs = torch.where(kept_in_first_view, 1, -1).where(has_dropout[:, None, None, None], 0)
        channel_scales = 1 + torch.cat([signs, -signs])
        dropout_features = [
            stage * channel_scales if stage.shape[1] == channel_count else stage for stage in features
        ]
        return super().losses(dropout_features, batch, step)


@MODELS.register_module()
class SoftConsistency(Objective):
    """Consistency regularisation with soft labels (mean teacher).

    The loss is the pixel-weighted mean squared error between the student's and the teacher's
    probabilities, at the decode head's resolution.

    Args:
        *args: The arguments of `Objective`.
        loss_weight: A factor on this loss but not on the regularizers.
        **options: The options of `Objective`.
    """

    def __init__(self, *args: Any, loss_weight: float = 1.0, **options: Any) -> None:
        super().__init__(*args, **options)
        self.loss_weight = loss_weight

    def losses(self, features: Any, batch: Batch, step: Step) -> dict[str, Tensor]:
        if batch.logits is None:
            raise InputError(
                f"SoftConsistency has no teacher logits for `stream`='{self.stream}'. The stream and those "
                "that its views mix in must be unlabelled, and the labeler must keep the logits."
            )
        logits = step.student.logits(features)
        step.add_visualization(self.get_title(), batch, logits)
        weight = pool_to_grid(batch.weight, logits.shape[2:])
        difference = logits.float().softmax(1) - batch.logits.float().softmax(1)
        return {"loss_mse": self.loss_weight * (weight * difference.square()).mean()}


@MODELS.register_module()
class Unsupervised(Objective):
    """A forward pass that needs no labels and no teacher. Its only losses are its regularizers.

    Without regularizers, it only updates the running statistics of batch normalisation on the stream.
    A subclass can override `losses` to add its own.
    """

    def get_pseudo_label_streams(self) -> set[str]:
        return set()

    def losses(self, features: Any, batch: Batch, step: Step) -> dict[str, Tensor]:
        step.add_visualization(self.get_title(), batch, step.student.logits(features))
        return {}
