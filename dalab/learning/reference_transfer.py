"""Input-level domain adaptation: views that transfer the appearance of another stream's images."""

import torch
from mmseg.registry import MODELS
from torch import Tensor

from ..ops.colour import compute_histograms, match_histograms, match_moments, swap_low_frequencies
from ..utils.errors import InputError, check_ratio
from .batch import Batch
from .step import Step
from .views import View, replace_random_images, sample_uniform


class ReferenceTransfer(View):
    """The base class of views that give each image the appearance of one reference image.

    Args:
        like: The name of the stream of reference images.
        probability: The probability for each image.
    """

    def __init__(self, like: str, probability: float = 1.0) -> None:
        super().__init__()
        check_ratio(probability=probability)
        self.like = like
        self.probability = probability

    def get_streams(self) -> set[str]:
        return {self.like}

    def get_pseudo_label_streams(self) -> set[str]:
        return set()

    def transfer_appearance(self, batch: Batch, reference: Batch) -> Tensor:
        """Return the (B, 3, H, W) transformed images. `reference` has one sample for each image."""
        raise NotImplementedError

    def forward(self, batch: Batch, step: Step) -> Batch:
        reference = step.batches[self.like]
        indices = torch.arange(len(batch), device=batch.image.device) % len(reference)
        image = self.transfer_appearance(batch, reference.select_samples(indices))
        return replace_random_images(batch, image, self.probability)


@MODELS.register_module()
class ColourTransfer(ReferenceTransfer):
    """Matches the colour means and standard deviations to an image of `like` (after Reinhard et al. 2001)."""

    def transfer_appearance(self, batch: Batch, reference: Batch) -> Tensor:
        return match_moments(batch.image, batch.weight > 0, reference.image, reference.weight > 0)


@MODELS.register_module()
class HistogramTransfer(ReferenceTransfer):
    """Histogram matching between the running colour histograms of this stream and of another.

    The histograms cover many crops, so a crop that shows only road is not matched to one of sky. The
    result is blended with the original image, with a random weight from 0.5 to 1.

    Args:
        like: The name of the stream of reference images.
        probability: The probability for each image.
    """

    running: Tensor  # (2, 3, 256): the histograms of this stream and of the reference stream

    def __init__(self, like: str, probability: float = 0.8) -> None:
        super().__init__(like, probability)
        self.register_buffer("running", torch.zeros(2, 3, 256))

    def statistics(self) -> list[Tensor]:
        return [self.running]

    def transfer_appearance(self, batch: Batch, reference: Batch) -> Tensor:
        histograms = compute_histograms(batch.image, batch.weight > 0)
        reference_histograms = compute_histograms(reference.image, reference.weight > 0)
        self.running.lerp_(torch.stack([histograms, reference_histograms]), 0.05)
        matched_image = match_histograms(batch.image, *self.running)
        blend_weight = sample_uniform(batch, 0.5, 1.3).clamp_max(1)
        return batch.image.lerp(matched_image, blend_weight)


@MODELS.register_module()
class FourierTransfer(ReferenceTransfer):
    """Fourier domain adaptation: takes the low-frequency amplitudes of a reference (Yang and Soatto 2020).

    Args:
        like: The name of the stream of reference images, which must have the same crop size.
        beta: The highest replaced frequency, as a fraction of the crop's shorter side.
        probability: The probability for each image.
    """

    def __init__(self, like: str, beta: float = 0.01, probability: float = 1.0) -> None:
        super().__init__(like, probability)
        check_ratio(beta=beta)
        self.beta = beta

    def transfer_appearance(self, batch: Batch, reference: Batch) -> Tensor:
        crop_size = tuple(batch.image.shape[2:])
        if reference.image.shape != batch.image.shape:
            raise InputError(
                f"streams.{self.like}.crop_size is {tuple(reference.image.shape[2:])}, but must equal "
                f"{crop_size}, the crop size of the stream that FourierTransfer is applied to."
            )
        return swap_low_frequencies(batch.image, reference.image, int(self.beta * min(crop_size)))
