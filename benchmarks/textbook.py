"""The baseline training step: DACS and DAFormer as usually implemented, on MMSegmentation's modules.

It uses float32, the default memory format, upstream losses and parameter groups, per-image mixing and kornia
augmentation, and a per-tensor EMA update. Nothing is slowed down on purpose.
"""

import copy
import math
import random
from collections.abc import Mapping
from typing import Any

import kornia
import numpy as np
import torch
import torch.nn.functional as F
from mmengine.optim import build_optim_wrapper
from mmengine.structures import PixelData
from mmseg.models import EncoderDecoder
from mmseg.models.losses import accuracy
from mmseg.structures import SegDataSample
from torch import Tensor

CLASS_COUNT = 19
IGNORE_INDEX = 255
THING_CLASS_IDS = [
    6,
    7,
    *range(11, 19),
]  # Cityscapes' training ids of traffic lights, signs, people, vehicles
EMA_DECAY = 0.99
CONFIDENCE_THRESHOLD = 0.968
FEATURE_DISTANCE_WEIGHT = 0.005
MIN_CLASS_RATIO = 0.75  # of a feature cell's pixels, for the cell to count as that class


class TextbookStep:
    """A callable that runs one self-training step.

    Args:
        student: The segmentor to train, on its device.
        optim_wrapper_config: The config of MMEngine's optimizer wrapper.
        use_feature_distance: Whether to add DAFormer's feature distance to the initial backbone.
        bare: Whether to leave out mixing, augmentation and logging, to measure their cost.
    """

    def __init__(
        self,
        student: EncoderDecoder,
        optim_wrapper_config: dict[str, Any],
        use_feature_distance: bool,
        bare: bool = False,
    ) -> None:
        self.student = student.train()
        self.bare = bare
        self.step_count = 0
        self.optim_wrapper = build_optim_wrapper(student, optim_wrapper_config)
        self.teacher = copy.deepcopy(student).requires_grad_(False)
        for module in self.teacher.modules():
            if "Drop" in type(module).__name__:
                module.eval()
        self.imagenet_backbone = None
        if use_feature_distance:
            # The wrapper is needed because `eval()` of some upstream backbones returns None.
            self.imagenet_backbone = torch.nn.Sequential(copy.deepcopy(student.backbone)).eval()
        self.mean = student.data_preprocessor.mean
        self.std = student.data_preprocessor.std

    def __call__(self, batches: Mapping[str, Mapping[str, Tensor]]) -> dict[str, float]:
        """Update the teacher and the student, and return the logged values.

        Args:
            batches: 'source' and 'target', each with a uint8 (N, H, W, 3) 'image'. 'source' also has an
                (N, H, W) 'label'.
        """
        head = self.student.decode_head
        source_images = self._normalize_images(batches["source"]["image"])
        target_images = self._normalize_images(batches["target"]["image"])
        source_labels = batches["source"]["label"].to(self.mean.device).long()
        self._update_ema()

        features = self.student.extract_feat(source_images)
        samples = [SegDataSample(gt_sem_seg=PixelData(data=label[None])) for label in source_labels]
        log_values = head.loss(features, samples, None)
        log_values["loss_ce"].backward(retain_graph=self.imagenet_backbone is not None)
        if self.imagenet_backbone is not None:
            log_values["distance"] = self._compute_feature_distance(
                source_images, features[-1], source_labels
            )
            log_values["distance"].backward()
        del features

        with torch.no_grad():
            logits = self.teacher.encode_decode(target_images, [{"img_shape": target_images.shape[2:]}])
            confidence, mixed_labels = logits.softmax(1).max(1)
            del logits
        confident_ratio = (confidence >= CONFIDENCE_THRESHOLD).sum().item() / confidence.numel()
        weights = torch.full_like(confidence, confident_ratio)
        mixed_images = target_images
        if not self.bare:
            mixed_images = self._mix_batches(
                source_images, source_labels, target_images, mixed_labels, weights
            )

        logits = head(self.student.extract_feat(mixed_images))
        logits = F.interpolate(logits, source_labels.shape[1:], mode="bilinear")
        log_values["mix"] = head.loss_decode(logits, mixed_labels, weight=weights, ignore_index=IGNORE_INDEX)
        if not self.bare:
            log_values["mix_accuracy"] = accuracy(logits, mixed_labels, ignore_index=IGNORE_INDEX)
        del logits
        log_values["mix"].backward()
        self.optim_wrapper.step()
        self.optim_wrapper.zero_grad()
        self.step_count += 1
        return {} if self.bare else {name: value.item() for name, value in log_values.items()}

    def _normalize_images(self, images: Tensor) -> Tensor:
        images = images.to(self.mean.device).permute(0, 3, 1, 2).contiguous().float()
        return (images - self.mean) / self.std

    def _update_ema(self) -> None:
        decay = min(1 - 1 / (self.step_count + 1), EMA_DECAY)
        parameter_pairs = zip(self.teacher.parameters(), self.student.parameters(), strict=True)
        for teacher_parameter, student_parameter in parameter_pairs:
            teacher_parameter.data.mul_(decay).add_(student_parameter.data, alpha=1 - decay)

    def _compute_feature_distance(self, images: Tensor, features: Tensor, labels: Tensor) -> Tensor:
        """Return the weighted mean L2 distance from the initial backbone's features, over thing classes."""
        assert self.imagenet_backbone is not None
        with torch.no_grad():
            imagenet_features = self.imagenet_backbone(images)[-1]
            one_hot = F.one_hot(labels.clamp(max=CLASS_COUNT), CLASS_COUNT + 1).permute(0, 3, 1, 2).float()
            stride = labels.shape[-1] // features.shape[-1]
            class_ratios, majority_classes = F.avg_pool2d(one_hot, stride).max(1)
            thing_class_ids = torch.tensor(THING_CLASS_IDS, device=majority_classes.device)
            thing_mask = (class_ratios >= MIN_CLASS_RATIO) & torch.isin(majority_classes, thing_class_ids)
        distances = (features - imagenet_features).norm(dim=1)[thing_mask]
        return FEATURE_DISTANCE_WEIGHT * distances.sum() / max(1, len(distances))

    def _mix_batches(
        self,
        source_images: Tensor,
        source_labels: Tensor,
        target_images: Tensor,
        mixed_labels: Tensor,
        weights: Tensor,
    ) -> Tensor:
        """Return the mixed and augmented images, and update `mixed_labels` and `weights` in place."""
        apply_jitter = random.random() < 0.8
        apply_blur = random.random() < 0.5
        images = []
        for index in range(len(source_images)):
            class_ids = source_labels[index].unique()
            pasted_count = math.ceil(len(class_ids) / 2)
            pasted_indices = np.random.default_rng().choice(len(class_ids), pasted_count, replace=False)
            mask = torch.isin(source_labels[index], class_ids[pasted_indices])
            mixed_labels[index] = torch.where(mask, source_labels[index], mixed_labels[index])
            weights[index] = torch.where(mask, 1.0, weights[index])
            image = torch.where(mask, source_images[index], target_images[index])[None]
            if apply_jitter:
                jitter = kornia.augmentation.ColorJitter(0.2, 0.2, 0.2, 0.2)
                image = jitter((image * self.std + self.mean) / 255)
                image = (image * 255 - self.mean) / self.std
            if apply_blur:
                kernel_size = (image.shape[-1] // 10) | 1
                sigma = random.uniform(0.15, 1.15)
                image = kornia.filters.gaussian_blur2d(image, (kernel_size, kernel_size), (sigma, sigma))
            images.append(image)
        return torch.cat(images)
