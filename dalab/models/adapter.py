"""A uniform interface to any MMSegmentation `EncoderDecoder`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from mmseg.models import EncoderDecoder
from mmseg.models.decode_heads import PIDHead
from mmseg.models.decode_heads.decode_head import BaseDecodeHead
from torch import Tensor

from ..ops.upsampled import upsampled_cross_entropy
from ..utils.errors import InputError, check_choice
from .head_losses import compute_head_losses
from .interfaces import ClipNeck, DepthBackbone, HeadOutput, LossTerm, MultiOutputHead, TokenBackbone
from .layers import list_modules

HeadResults = list[tuple[BaseDecodeHead, HeadOutput]]


@dataclass
class _TupleOutput(HeadOutput):
    """The output of a head whose `forward` returns several maps, such as `DDRHead` in training."""

    maps: Any

    def get_raw_output(self) -> Any:
        return self.maps

    def get_named_outputs(self) -> dict[str, Tensor]:
        return self.maps._asdict() if hasattr(self.maps, "_asdict") else {}  # only a named tuple has names

    def get_supervised_terms(self, label: Tensor, weight: Tensor) -> list[LossTerm]:
        return [LossTerm(self.maps, label, weight)]


def _run_head(head: BaseDecodeHead, *inputs: Any) -> HeadOutput:
    if isinstance(head, MultiOutputHead):
        return head.forward_all(*inputs)
    output = head(*inputs)
    if isinstance(output, Tensor):
        return HeadOutput(output)
    return _TupleOutput(output[1 if isinstance(head, PIDHead) else 0], output)


class Adapter:
    """Runs any `EncoderDecoder` in separate steps: image to features, then features to logits or losses.

    Objectives, regularizers and labelers get the student and the teacher as adapters, in `step.student`
    and `step.teacher`. Images are (B, 3, H, W) float RGB in [0, 1]. C is the number of classes, and
    (h, w) is the resolution of a head's output, which is usually lower than (H, W).

    The heads' outputs are cached for the most recent features, so an objective and its regularizers share
    one forward pass however many of the methods below they call.

    Args:
        segmentor: The model, in training or evaluation mode. The adapter does not change the mode.

    Attributes:
        segmentor: The wrapped model.
        align_corners: The `align_corners` with which its logits are to be upsampled.
        depth_planes: The number of depth planes that its backbone takes: 0 for RGB, 2 with depth, 5 with HHA.
        past_frame_count: The number of past frames that its neck uses, or 0.
        takes_rgb: Whether its backbone takes RGB channel order, and not BGR.
    """

    def __init__(self, segmentor: EncoderDecoder) -> None:
        self.segmentor = segmentor
        self.align_corners: bool = segmentor.align_corners
        backbone = segmentor.backbone
        self.depth_planes: int = backbone.depth_planes if isinstance(backbone, DepthBackbone) else 0
        neck = segmentor.neck if segmentor.with_neck else None
        self._clip_neck = neck if isinstance(neck, ClipNeck) else None
        self.past_frame_count: int = 0 if self._clip_neck is None else self._clip_neck.frames
        # MMSegmentation's loaders deliver BGR, so a model takes RGB only if its preprocessor swaps the
        # channels. MMEngine and MMSegmentation name that attribute differently.
        self.takes_rgb: bool = any(
            getattr(segmentor.data_preprocessor, name, False)
            for name in ("_channel_conversion", "channel_conversion")
        )
        self._reset_cache(None)

    def get_mean_colour(self) -> Tensor | float:
        """Return the (3, 1, 1) RGB colour in [0, 1] that normalises to zero, or 0.0 if there is no mean."""
        if not hasattr(self.segmentor.data_preprocessor, "mean"):
            return 0.0
        mean = self.segmentor.data_preprocessor.mean / 255
        return mean if self.takes_rgb else mean.flip(0)

    def normalize_image(self, image: Tensor) -> Tensor:
        """Apply the channel order, mean and standard deviation of the model's `data_preprocessor`.

        Args:
            image: (B, 3, H, W) RGB in [0, 1].

        Returns:
            (B, 3, H, W) normalised image.
        """
        centred = image - self.get_mean_colour()
        if not self.takes_rgb:
            centred = centred.flip(1)
        std = getattr(self.segmentor.data_preprocessor, "std", 1.0)
        return centred.mul_(255 / std)

    def build_inputs(self, image: Tensor, depth: Tensor | None = None) -> Tensor:
        """Build the backbone's input.

        Args:
            image: (B, 3, H, W) RGB in [0, 1].
            depth: (B, `depth_planes`, H, W) planes, as in `Batch.depth`. An RGB model ignores them. For
                an RGB-D model, None means that no pixel has a depth measurement.

        Returns:
            (B, 3 + `depth_planes`, H, W): the normalised image, followed by the depth planes.
        """
        if not self.depth_planes:
            return self.normalize_image(image)
        if depth is None:
            depth = image.new_zeros(len(image), self.depth_planes, *image.shape[2:])
        return torch.cat([self.normalize_image(image), depth], 1)

    def extract_features(
        self,
        image: Tensor,
        depth: Tensor | None = None,
        tokens: Tensor | None = None,
        past: Tensor | None = None,
    ) -> Any:
        """Run the backbone and the neck. The arguments are the `Batch` fields of the same names.

        Args:
            image: (B, 3, H, W) RGB in [0, 1].
            depth: (B, `depth_planes`, H, W) depth planes, for an RGB-D model.
            tokens: (B, D, h', w') cached tokens of a frozen `FoundationEncoder`, which is then not run.
            past: (B, 3 * T, H, W) RGB of T past frames, the oldest first, for a temporal neck.

        Returns:
            The heads' input, usually a tuple of one (B, channels, height, width) map for each stage. Pass
            this same object to the other methods, because the cache compares it by identity.

        Raises:
            InputError: `tokens` or `past` is given, but the model does not support it.
        """
        self._reset_cache(None)
        if tokens is not None:
            return self._extract_from_tokens(image, tokens)
        if past is not None:
            return self._extract_from_clip(image, past)
        return self.segmentor.extract_feat(self.build_inputs(image, depth))

    def apply_neck(self, stages: Any, past: Sequence[Tensor] = ()) -> Any:
        """Run the neck, if the model has one.

        Args:
            stages: The backbone's output.
            past: For a temporal neck, the (B, channels, height, width) map of its stage for each past
                frame, the oldest first.

        Returns:
            The heads' input.
        """
        if not self.segmentor.with_neck:
            return stages
        return self.segmentor.neck(stages, past) if past else self.segmentor.neck(stages)

    def logits(self, features: Any) -> Tensor:
        """Run the decode head.

        Args:
            features: The heads' input, which an objective's `losses` method receives.

        Returns:
            (B, C, h, w) logits that the model predicts from, at the head's resolution. Under autocast
            they may be in half precision.
        """
        return self._get_final_output(features).logits

    def compute_output(self, features: Any, name: str) -> Tensor:
        """Return one of the heads' outputs by name.

        Args:
            features: The heads' input.
            name: 'logits' for the decode head's logits, 'auxiliary' for the first auxiliary head's logits,
                or a field of the named tuple that an auxiliary head returns, such as 'edge_features'.

        Returns:
            (B, channels, h, w) map, at the resolution of its head.

        Raises:
            InputError: The model has no output of that name.
        """
        if name == "logits":
            self._run_decode_heads(features)
        else:
            self._run_auxiliary_heads(features)
        return check_choice(self.get_cached_outputs(), name, "output of the model")

    def get_cached_outputs(self) -> dict[str, Tensor]:
        """Return the (B, channels, h, w) outputs computed so far for the most recent features, by name."""
        named_outputs = {}
        if self._decode_results is not None:
            named_outputs["logits"] = self.logits(self._features)
        for _, output in reversed(self._auxiliary_results or []):  # the first head takes precedence
            named_outputs.update(output.get_named_outputs())
        return named_outputs

    def predict_depths(self, features: Any) -> list[Tensor]:
        """Return the decode head's depth predictions.

        Args:
            features: The heads' input.

        Returns:
            (B, `depth_outputs`, h, w) float32 inverse depth in 1/m: the final prediction, then the
            intermediate one.

        Raises:
            InputError: The decode head does not predict depth.
        """
        return self._get_final_output(features).get_depths()

    def compute_cross_entropy(self, features: Any, label: Tensor, weight: Tensor) -> Tensor:
        """Compute the cross-entropy of the upsampled prediction, whatever `loss_decode` is configured.

        Args:
            features: The heads' input.
            label: (B, H, W) class indices, with 255 for ignored pixels.
            weight: (B, H, W) pixel weights.

        Returns:
            The scalar mean of `weight` times the cross-entropy over all pixels, ignored ones included.
        """
        losses = []
        for term in self._get_final_output(features).get_prediction_terms(label, weight):
            loss = upsampled_cross_entropy(term.prediction, term.label, term.weight, self.align_corners)
            losses.append(term.factor * loss)
        return torch.stack(losses).sum()

    def compute_losses(
        self, features: Any, label: Tensor, weight: Tensor, step: Tensor | int = 0
    ) -> dict[str, Tensor]:
        """Compute the configured losses of the decode head and of the auxiliary heads.

        Args:
            features: The heads' input.
            label: (B, H, W) class indices, with 255 for ignored pixels.
            weight: (B, H, W) pixel weights. Losses that do not support weights ignore the pixels of
                weight 0 and count the others fully.
            step: The training step, for losses with a schedule.

        Returns:
            Scalar losses under names such as 'decode.loss_ce', 'aux.loss_ce' and 'aux1.loss_ce'.
        """
        auxiliary_results = self._run_auxiliary_heads(features)
        decode_results = self._run_decode_heads(features)
        losses: dict[str, Tensor] = {}
        for prefix, results in (("decode", decode_results), ("aux", auxiliary_results)):
            for head_index, (head, output) in enumerate(results):
                for term in output.get_supervised_terms(label, weight):
                    suffix = head_index + term.group or ""
                    for name, loss in compute_head_losses(head, term, step).items():
                        key = f"{prefix}{suffix}.{name}"
                        losses[key] = losses.get(key, 0) + term.factor * loss
        return losses

    def _extract_from_tokens(self, image: Tensor, tokens: Tensor) -> Any:
        backbone = self.segmentor.backbone
        if not isinstance(backbone, TokenBackbone):
            raise InputError(
                f"Cached `tokens` require a FoundationEncoder, but `backbone` is a {type(backbone).__name__}."
            )
        return self.apply_neck(backbone.build_stages(self.build_inputs(image), tokens))

    def _extract_from_clip(self, image: Tensor, past: Tensor) -> Any:
        if self._clip_neck is None or self.depth_planes:
            raise InputError(
                "A ClipStream needs an RGB model whose `neck` is a MemoryAttentionNeck or RecurrentNeck."
            )
        stages = self.segmentor.backbone(self.build_inputs(torch.cat([*past.split(3, 1), image])))
        head_indices = np.hstack([head.in_index for head in list_modules(self.segmentor.decode_head)])
        return self.apply_neck(*self._clip_neck.split_clip(stages, len(image), head_indices.tolist()))

    def _reset_cache(self, features: Any) -> None:
        self._features = features
        self._decode_results: HeadResults | None = None
        self._auxiliary_results: HeadResults | None = None

    def _run_decode_heads(self, features: Any) -> HeadResults:
        """Return each decode head with its output. In a cascade, a head also takes the previous output."""
        if self._features is not features:
            self._reset_cache(features)
        if self._decode_results is None:
            results: HeadResults = []
            for head in list_modules(self.segmentor.decode_head):
                previous_outputs = [results[-1][1].get_raw_output()] if results else []
                results.append((head, _run_head(head, features, *previous_outputs)))
            self._decode_results = results
        return self._decode_results

    def _run_auxiliary_heads(self, features: Any) -> HeadResults:
        if self._features is not features:
            self._reset_cache(features)
        if self._auxiliary_results is None:
            heads = list_modules(self.segmentor.auxiliary_head) if self.segmentor.with_auxiliary_head else []
            self._auxiliary_results = [(head, _run_head(head, features)) for head in heads]
        return self._auxiliary_results

    def _get_final_output(self, features: Any) -> HeadOutput:
        _, output = self._run_decode_heads(features)[-1]
        return output
