"""Photometric and masking augmentations. They change only the image."""

import math

import torch
from mmseg.registry import MODELS

from ..ops.colour import adjust_hue_saturation, apply_gaussian_blur, compute_luma
from ..ops.masks import sample_patch_mask
from ..utils.errors import InputError, check_ratio
from .batch import Batch
from .step import Step
from .views import BoxSampler, View, replace_random_images, sample_bernoulli, sample_uniform

IDENTITY_SIGMA = 1e-3  # a Gaussian kernel this narrow leaves the image unchanged


@MODELS.register_module()
class ColourJitter(View):
    """Colour jitter: random brightness, contrast, saturation and hue, as defined in the DACS code.

    Args:
        strength: Brightness adds a value in +-`strength`. Contrast and saturation multiply by a value in
            1 +- `strength`.
        probability: The probability for each image.
        hue: The maximum hue rotation as a fraction of the colour circle. The default is `strength`.
    """

    def __init__(self, strength: float = 0.2, probability: float = 0.8, hue: float | None = None) -> None:
        super().__init__()
        self.strength = strength
        self.probability = probability
        self.hue = strength if hue is None else hue
        check_ratio(strength=strength, probability=probability, hue=self.hue)

    def forward(self, batch: Batch, step: Step) -> Batch:
        is_applied = sample_bernoulli(batch, self.probability)
        brightness = sample_uniform(batch, -self.strength, self.strength).where(is_applied, 0)
        contrast = sample_uniform(batch, -self.strength, self.strength).where(is_applied, 0)
        saturation = sample_uniform(batch, -self.strength, self.strength).where(is_applied, 0)
        hue = sample_uniform(batch, -self.hue, self.hue).where(is_applied, 0)
        image = (batch.image + brightness).clamp_(0, 1)
        image = image.mul_(1 + contrast).clamp_(0, 1)
        return batch.with_image(adjust_hue_saturation(image, hue, 1 + saturation))


@MODELS.register_module()
class ToneJitter(View):
    """Simulates differences between cameras: gamma, exposure, white balance and saturation, but not hue.

    Unlike `ColourJitter`, it adds no brightness offset, so dark images keep their content.

    Args:
        gamma: The gamma exponent is exp(x), with x in +-`gamma`.
        exposure: The gain is exp(x), with x in +-`exposure`.
        balance: The gain of each colour channel is exp(x), with x in +-`balance`.
        saturation: The saturation factor is in 1 +- `saturation`.
    """

    def __init__(
        self, gamma: float = 0.3, exposure: float = 0.3, balance: float = 0.08, saturation: float = 0.4
    ) -> None:
        super().__init__()
        check_ratio(gamma=gamma, exposure=exposure, balance=balance, saturation=saturation)
        self.gamma = gamma
        self.exposure = exposure
        self.balance = balance
        self.saturation = saturation

    def forward(self, batch: Batch, step: Step) -> Batch:
        log_gamma = sample_uniform(batch, -self.gamma, self.gamma)
        log_exposure = sample_uniform(batch, -self.exposure, self.exposure)
        saturation = sample_uniform(batch, -self.saturation, self.saturation)
        log_balance = batch.image.new_empty(len(batch), 3, 1, 1).uniform_(-self.balance, self.balance)
        log_image = batch.image.clamp_min(1e-4).log_()
        image = log_image.mul_(log_gamma.exp()).add_(log_exposure + log_balance).exp_()
        return batch.with_image(image.lerp_(image.mean(1, keepdim=True), -saturation).clamp_(0, 1))


@MODELS.register_module()
class GaussianBlur(View):
    """Gaussian blur with a random standard deviation.

    Args:
        sigma: The range of the standard deviation in pixels.
        probability: The probability for each image.
    """

    def __init__(self, sigma: tuple[float, float] = (0.15, 1.15), probability: float = 0.5) -> None:
        super().__init__()
        check_ratio(probability=probability)
        if not 0 < sigma[0] <= sigma[1]:
            raise InputError(f"`sigma` must be (min, max) with 0 < min <= max, but got {sigma}.")
        self.sigma = sigma
        self.probability = probability

    def forward(self, batch: Batch, step: Step) -> Batch:
        sigma = sample_uniform(batch, *self.sigma)
        sigma = sigma.where(sample_bernoulli(batch, self.probability), IDENTITY_SIGMA)
        # Beyond three standard deviations, the kernel contributes less than one 8-bit level.
        radius = math.ceil(3 * self.sigma[1])
        return batch.with_image(apply_gaussian_blur(batch.image, sigma.flatten(), radius))


@MODELS.register_module()
class PatchMask(View):
    """Masks random square patches, for masked image consistency (MIC, Hoyer et al. 2023).

    Masked pixels have the mean colour of the data preprocessor, which is 0 after standardisation.

    Args:
        patch: The side length of a patch in pixels.
        ratio: The probability that a patch is masked.
    """

    def __init__(self, patch: int = 32, ratio: float = 0.7) -> None:
        super().__init__()
        check_ratio(ratio=ratio)
        if patch < 1:
            raise InputError(f"`patch` must be at least 1 pixel, but got {patch}.")
        self.patch = patch
        self.ratio = ratio

    def forward(self, batch: Batch, step: Step) -> Batch:
        mask = sample_patch_mask(batch.label.shape, self.patch, self.ratio, batch.image.device)
        return batch.with_image(torch.where(mask[:, None], step.student.get_mean_colour(), batch.image))


@MODELS.register_module()
class Greyscale(View):
    """Random conversion to greyscale.

    Args:
        probability: The probability for each image.
    """

    def __init__(self, probability: float = 0.2) -> None:
        super().__init__()
        check_ratio(probability=probability)
        self.probability = probability

    def forward(self, batch: Batch, step: Step) -> Batch:
        return replace_random_images(batch, compute_luma(batch.image), self.probability)


@MODELS.register_module()
class GaussianNoise(View):
    """Adds independent Gaussian noise to each channel of each pixel.

    Args:
        std: The standard deviation, for images in [0, 1].
        probability: The probability for each image.
    """

    def __init__(self, std: float = 0.02, probability: float = 1.0) -> None:
        super().__init__()
        check_ratio(std=std, probability=probability)
        self.std = std
        self.probability = probability

    def forward(self, batch: Batch, step: Step) -> Batch:
        noisy_image = torch.randn_like(batch.image).mul_(self.std).add_(batch.image).clamp_(0, 1)
        return replace_random_images(batch, noisy_image, self.probability)


@MODELS.register_module()
class RandomErasing(View):
    """Fills a random rectangle with uniform noise (Zhong et al. 2020).

    The labels do not change, so the student must predict them from the context.

    Args:
        area: The range of the rectangle's area as a fraction of the image.
        aspect: The range of its aspect ratio.
        probability: The probability for each image.
    """

    def __init__(
        self,
        area: tuple[float, float] = (0.02, 0.33),
        aspect: tuple[float, float] = (0.3, 3.3),
        probability: float = 0.5,
    ) -> None:
        super().__init__()
        self.box_sampler = BoxSampler(area, aspect, probability)

    def forward(self, batch: Batch, step: Step) -> Batch:
        mask = self.box_sampler.sample_mask(batch)
        return batch.with_image(torch.where(mask[:, None], torch.rand_like(batch.image), batch.image))
