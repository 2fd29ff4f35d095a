"""Mixed-sample augmentations, which paste part of one batch onto another."""

import inspect
from collections.abc import Sequence

import torch
from mmseg.registry import MODELS
from torch import Tensor

from ..datasets.label_depth import LabelDepth
from ..models import Adapter
from ..ops import IGNORE_INDEX
from ..ops.depth import DEPTH_MIX_MARGIN, compute_geometry_distances, compute_occlusion_mask
from ..ops.masks import sample_class_mask
from ..utils.errors import InputError, check_choice, prefix_config_errors
from .batch import Batch
from .step import Step
from .views import BoxSampler, View

CLASS_GROUP_OPTIONS = ("ground", "backdrop", "sky")  # the options that `DepthMix` passes to `LabelDepth`


def _get_matching_batch(step: Step, stream: str, batch: Batch) -> Batch:
    """Return the labelled batch of `stream`, after checking that it has the crop size of `batch`."""
    stream_batch = step.get_labelled_batch(stream)
    if stream_batch.label.shape[1:] != batch.label.shape[1:]:
        raise InputError(
            f"streams.{stream}.crop_size is {tuple(stream_batch.label.shape[1:])}, but must equal "
            f"{tuple(batch.label.shape[1:])}, the crop size of the stream that it is mixed or joined with."
        )
    return stream_batch


class Mix(View):
    """The base class of views that paste pixels of donor images, with their labels and weights.

    A subclass implements `compute_mask`.

    Args:
        donor: The name of the stream to paste from. It is pseudo-labelled if it has no labels.
    """

    def __init__(self, donor: str) -> None:
        super().__init__()
        self.donor = donor

    def get_streams(self) -> set[str]:
        return {self.donor}

    def select_donors(self, donor: Batch, batch: Batch, is_same_batch: bool) -> Tensor:
        """Return the (B,) index into `donor` for each image of `batch`.

        The default is the next index, so that no image is its own donor if `is_same_batch`.
        """
        return torch.arange(1, len(batch) + 1, device=batch.image.device) % len(donor)

    def compute_mask(self, donor: Batch, batch: Batch) -> Tensor:
        """Return the (B, H, W) bool mask of the pixels to paste. `donor` has one sample for each image."""
        raise NotImplementedError

    def forward(self, batch: Batch, step: Step) -> Batch:
        return self.mix_batches(_get_matching_batch(step, self.donor, batch), batch)

    def mix_batches(self, donor: Batch, batch: Batch) -> Batch:
        """Return `batch` with pixels pasted from `donor`, which may have another batch size."""
        is_same_batch = donor.label is batch.label
        if len(donor) == 1 and is_same_batch:
            raise InputError(
                f"streams.{self.donor}.batch_size is 1, but must be at least 2 to mix within the stream."
            )
        donor = donor.select_samples(self.select_donors(donor, batch, is_same_batch))
        return batch.paste_pixels(donor, self.compute_mask(donor, batch))


@MODELS.register_module()
class ClassMix(Mix):
    """Pastes a random half of the classes in a donor image.

    With a labelled source stream as the donor, this is the cross-domain mixing of DACS (Tranheden et al.
    2021). With the unlabelled stream itself, it is ClassMix (Olsson et al. 2021).

    Args:
        donor: The name of the stream to paste from.
        round_up: Round half of an odd class count up, as DACS does. ClassMix rounds down.
    """

    def __init__(self, donor: str, round_up: bool = True) -> None:
        super().__init__(donor)
        self.round_up = round_up

    def compute_mask(self, donor: Batch, batch: Batch) -> Tensor:
        return sample_class_mask(donor.label, self.round_up)


@MODELS.register_module()
class CutMix(Mix):
    """Pastes a random rectangle of a donor image (French et al. 2020).

    Args:
        donor: The name of the stream to paste from.
        area: The range of the rectangle's area as a fraction of the image.
        aspect: The range of its aspect ratio.
        probability: The probability for each image.
    """

    def __init__(
        self,
        donor: str,
        area: tuple[float, float] = (0.5, 0.5),
        aspect: tuple[float, float] = (0.5, 2.0),
        probability: float = 1.0,
    ) -> None:
        super().__init__(donor)
        self.box_sampler = BoxSampler(area, aspect, probability)

    def compute_mask(self, donor: Batch, batch: Batch) -> Tensor:
        return self.box_sampler.sample_mask(batch)


@MODELS.register_module()
class HalfFrom(Mix):
    """Replaces the first half of the batch with samples of the stream `donor`, as MIC does on ACDC."""

    def compute_mask(self, donor: Batch, batch: Batch) -> Tensor:
        is_replaced = torch.arange(len(batch), device=batch.image.device) < len(batch) // 2
        return is_replaced[:, None, None].expand_as(batch.label)


@MODELS.register_module()
class DepthMix(Mix):
    """Pastes the labelled pixels of a donor image that are closer to the camera (Hoyer et al. 2021).

    Args:
        donor: The name of the stream to paste from.
        from_labels: Estimate the depth of both images from their labels or pseudo-labels, instead of
            reading the streams' depth maps.
        margin: A donor pixel is also pasted if its inverse depth is smaller by at most this, in 1/m, so
            that two road surfaces do not interleave.
        flip_margin: Negate `margin` for a random half of the images.
        match_geometry: For each image, select the donor with the most similar depth in the donor batch.
        **kinds: With `from_labels`, the class names for `ground`, `backdrop` and `sky` of `LabelDepth`.
    """

    def __init__(
        self,
        donor: str,
        from_labels: bool = False,
        margin: float = DEPTH_MIX_MARGIN,
        flip_margin: bool = False,
        match_geometry: bool = False,
        **kinds: Sequence[str],
    ) -> None:
        super().__init__(donor)
        named_options = [name for name in inspect.signature(DepthMix).parameters if name != "kinds"]
        for name in kinds:
            check_choice(dict.fromkeys([*named_options, *CLASS_GROUP_OPTIONS]), name, "DepthMix option")
            if not from_labels:
                raise InputError(f"DepthMix takes `{name}` only with `from_labels=True`.")
        self.from_labels = from_labels
        self.margin = margin
        self.flip_margin = flip_margin
        self.match_geometry = match_geometry
        self.class_groups = kinds
        self.infer: LabelDepth | None = None  # estimates depth from labels

    def attach(self, student: Adapter, class_names: list[str]) -> None:
        if self.from_labels:
            with prefix_config_errors("DepthMix"):
                self.infer = LabelDepth(class_names, **self.class_groups)

    def select_donors(self, donor: Batch, batch: Batch, is_same_batch: bool) -> Tensor:
        if not self.match_geometry:
            return super().select_donors(donor, batch, is_same_batch)
        distances = compute_geometry_distances(self._get_inverse_depth(batch), self._get_inverse_depth(donor))
        if is_same_batch:
            distances.fill_diagonal_(torch.inf)
        return distances.argmin(1)

    def compute_mask(self, donor: Batch, batch: Batch) -> Tensor:
        margin: Tensor | float = self.margin
        if self.flip_margin:
            is_flipped = torch.rand_like(batch.weight[:, :1, :1]) < 0.5
            margin = self.margin * torch.where(is_flipped, -1, 1)
        mask = compute_occlusion_mask(self._get_inverse_depth(donor), self._get_inverse_depth(batch), margin)
        return mask & (donor.label != IGNORE_INDEX)

    def _get_inverse_depth(self, batch: Batch) -> Tensor:
        """Return the (B, H, W) inverse depth from the labels or from the depth maps."""
        return batch.require_depth(self)[:, 0] if self.infer is None else self.infer(batch.label)


@MODELS.register_module()
class Join(View):
    """Concatenates another stream's batch, with its labels or pseudo-labels, to share one forward pass.

    That is faster than one pass for each stream. Batch normalisation also computes its statistics over
    both streams, which matches the running statistics that it uses at test time.

    Args:
        stream: The name of the stream to append.
        class_mix: First apply `ClassMix` to the appended batch, with this view's input as the donor.
    """

    def __init__(self, stream: str, class_mix: bool = False) -> None:
        super().__init__()
        self.stream = stream
        self.mix = ClassMix(stream) if class_mix else None

    def get_streams(self) -> set[str]:
        return {self.stream}

    def forward(self, batch: Batch, step: Step) -> Batch:
        appended_batch = _get_matching_batch(step, self.stream, batch)
        if self.mix is not None:
            appended_batch = self.mix.mix_batches(batch, appended_batch)
        return batch.concatenate_samples(appended_batch)
