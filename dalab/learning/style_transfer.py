"""Task-guided style transfer (SE-GAN, Xu et al. 2022): training a generator, and using it as a view."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import torch.nn.functional as F
from mmseg.registry import MODELS
from torch import Tensor

from ..io.weights import load_state_dict_strict, read_weights
from ..models import Adapter
from ..models.adversarial import Discriminator, StyleGenerator
from ..utils.errors import InputError, check_ratio
from .adversarial import SOURCE_DOMAIN, TARGET_DOMAIN, compute_gan_loss
from .batch import Batch
from .objectives import Objective
from .step import Step
from .views import View, replace_random_images


@MODELS.register_module()
class StyleTransfer(Objective):
    """Trains a generator for image-to-image translation from a labelled stream to another domain.

    The student is a frozen, trained segmentor that constrains the generator: on a translated image, it
    must predict the original labels and compute the same last-stage features as on the original. Set
    `learner.freeze='student'` and `load_from`. The run's optimizer trains the generator.

    Args:
        stream: The name of the labelled source stream.
        like: The name of the stream with the target style.
        semantic_weight: The factor on the cross-entropy of the translated images.
        perceptual_weight: The factor on the mean squared error of the features.
        channels: The base channel count of the generator and of the discriminator.
        discriminator_optimizer: Overrides for the discriminator's optimizer: Adam with lr=5e-5 and
            weight_decay=5e-5.
    """

    def __init__(
        self,
        stream: str,
        like: str,
        semantic_weight: float = 10.0,
        perceptual_weight: float = 1.0,
        channels: int = 32,
        discriminator_optimizer: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(stream)
        self.like = like
        self.semantic_weight = semantic_weight
        self.perceptual_weight = perceptual_weight
        self.generator = StyleGenerator(channels)
        optimizer = {"type": "Adam", "lr": 5e-5, "weight_decay": 5e-5, **(discriminator_optimizer or {})}
        self.discriminator = Discriminator(3, channels, optimizer)

    def get_streams(self) -> set[str]:
        return {self.stream, self.like}

    def get_ground_truth_streams(self) -> set[str]:
        return {self.stream}

    def get_pseudo_label_streams(self) -> set[str]:
        return set()

    def attach(self, student: Adapter, class_names: list[str]) -> None:
        if any(parameter.requires_grad for parameter in student.segmentor.parameters()):
            raise InputError(
                "StyleTransfer needs `learner.freeze='student'`, and a trained run in `load_from`."
            )

    def forward(self, step: Step) -> dict[str, Tensor]:
        source = step.batches[self.stream]
        target = step.batches[self.like]
        student = step.student
        original_features = student.extract_features(source.image, source.depth)[-1]
        translated = source.with_image(self.generator(source.image))
        detached = source.with_image(translated.image.detach())
        features = student.extract_features(translated.image, source.depth)
        step.add_visualization(self.stream, source)
        step.add_visualization(f"{self.stream}, restyled", detached, student.logits(features))
        step.add_visualization(self.like, target)

        def compute_domain_loss(discriminator: Callable[..., Tensor], batch: Batch, domain: float) -> Tensor:
            scores = discriminator(student.normalize_image(batch.image))
            return compute_gan_loss(scores, domain, batch.weight).mean()

        source_loss = compute_domain_loss(self.discriminator, source, SOURCE_DOMAIN)
        translated_loss = compute_domain_loss(self.discriminator, detached, SOURCE_DOMAIN)
        generator_loss = compute_domain_loss(self.discriminator.forward_frozen, translated, TARGET_DOMAIN)
        semantic_loss = student.compute_cross_entropy(features, source.label, source.weight)
        perceptual_loss = F.mse_loss(features[-1].float(), original_features.float())
        target_loss = compute_domain_loss(self.discriminator, target, TARGET_DOMAIN)
        return {
            "loss_adversarial": generator_loss,
            "loss_semantic": self.semantic_weight * semantic_loss,
            "loss_perceptual": self.perceptual_weight * perceptual_loss,
            "loss_discriminator": (source_loss + translated_loss) / 2 + target_loss,
        }


@MODELS.register_module()
class Restyle(View):
    """Translates images with the frozen generator of a `StyleTransfer` run.

    Args:
        pretrained: The directory or the checkpoint file of that run.
        probability: The probability for each image.
    """

    def __init__(self, pretrained: str, probability: float = 0.5) -> None:
        super().__init__()
        check_ratio(probability=probability)
        self.pretrained = pretrained
        self.probability = probability

    def attach(self, student: Adapter, class_names: list[str]) -> None:
        path = Path(self.pretrained).expanduser()
        checkpoint = read_weights(path / "checkpoint.safetensors" if path.is_dir() else path)
        generator_weights = {
            key.partition(".generator.")[2]: tensor
            for key, tensor in checkpoint.items()
            if key.startswith("learner.") and ".generator." in key
        }
        if "out.weight" not in generator_weights:
            raise InputError(
                f"Restyle: `pretrained` is {path}, which has no run of a StyleTransfer objective."
            )
        self.generator = StyleGenerator(generator_weights["out.weight"].shape[1]).requires_grad_(False)
        load_state_dict_strict(self.generator, generator_weights, path)

    def forward(self, batch: Batch, step: Step) -> Batch:
        return replace_random_images(batch, self.generator(batch.image).clamp_(0, 1), self.probability)
