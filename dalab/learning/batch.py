"""The batch of tensors that parts pass to each other."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from torch import Tensor

from ..ops import IGNORE_INDEX
from ..ops.depth import unpack_depth
from ..utils.errors import InputError

ZERO_FILLED_FIELDS = ("depth", "pseudo_label_mask")  # for these, None is equivalent to zeros


@dataclass(frozen=True)
class Batch:
    """The stacked samples of one stream, on the training device. `len(batch)` is the batch size B.

    A batch is immutable: parts return a new one, with `with_image` or `dataclasses.replace`, and never
    modify its tensors in place. (H, W) is the crop size, (h, w) the size of a network output, and C the
    number of classes. The fields after `weight` are None unless the stream or a labeler provides them.

    Attributes:
        image: (B, 3, H, W) float RGB in [0, 1], not standardised.
        label: (B, H, W) uint8 class indices, with 255 as the ignore index. In an unlabelled stream, all
            pixels are 255 until the batch is pseudo-labelled.
        weight: (B, H, W) float loss weight of each pixel. It is 0 on padding and margins.
        logits: (B, C, h, w) logits of the teacher, if `label` was computed from them.
        neighbour: (B, 3, H, W) frames a few indices before or after `image`, from a `PairStream`.
        flow: (B, 3, H, W) optical flow from `image` to `neighbour`: the x and y displacement in pixels,
            then the flow confidence.
        depth: (B, 2, H, W) inverse depth and its validity mask, or (B, 5, H, W) with the HHA encoding.
        tokens: (B, D, h, w) cached output of the student's frozen encoder, from an `EncodedStream`.
        pseudo_label_mask: (B, H, W) bool, true where `label` is a pseudo-label. None means all false.
        past: (B, 3 * T, H, W) the T frames before `image`, the oldest first, from a `ClipStream`.
    """

    image: Tensor
    label: Tensor
    weight: Tensor
    logits: Tensor | None = None
    neighbour: Tensor | None = None
    flow: Tensor | None = None
    depth: Tensor | None = None
    tokens: Tensor | None = None
    pseudo_label_mask: Tensor | None = None
    past: Tensor | None = None

    @classmethod
    def from_loader(cls, fields: Mapping[str, Tensor], device: torch.device) -> "Batch":
        """Copy the data loader's tensors of one stream to `device` and convert them.

        Args:
            fields: Channels-last tensors by field name, such as (B, H, W, 3) uint8 for `image`.
                `image` and `weight` are required.
            device: The training device.
        """
        tensors = {name: field.to(device, non_blocking=True) for name, field in fields.items()}
        depth = unpack_depth(tensors.pop("depth")) if "depth" in tensors else None
        tokens = tensors.pop("tokens").permute(0, 3, 1, 2) if "tokens" in tensors else None
        multi_channel_fields = {}
        for name, field in tensors.items():
            if field.ndim == 4:
                channels_first = field.permute(0, 3, 1, 2).contiguous()
                multi_channel_fields[name] = (
                    channels_first.float() if name == "flow" else channels_first / 255
                )
        label = tensors["label"] if "label" in tensors else torch.full_like(tensors["weight"], IGNORE_INDEX)
        weight = tensors["weight"].float()
        return cls(**multi_channel_fields, label=label, weight=weight, depth=depth, tokens=tokens)

    def __len__(self) -> int:
        return len(self.image)

    def with_image(self, image: Tensor) -> "Batch":
        """Return a batch with the (B, 3, H, W) `image` and this batch's other fields."""
        return replace(self, image=image)

    def get_ground_truth_weight(self) -> Tensor:
        """Return the (B, H, W) `weight` with 0 on pseudo-labelled pixels."""
        return self.weight if self.pseudo_label_mask is None else self.weight * ~self.pseudo_label_mask

    def require_depth(self, part: object) -> Tensor:
        """Return the (B, 2 or 5, H, W) `depth`, or raise an `InputError` that names the type of `part`."""
        if self.depth is None:
            raise InputError(f"{type(part).__name__} needs `depth` in the dataset of each stream it uses.")
        return self.depth

    def map_fields(self, function: Callable[[Tensor], Tensor]) -> "Batch":
        """Return a batch with `function` applied to every field that is not None."""
        return Batch(**{name: function(field) for name, field in vars(self).items() if field is not None})

    def select_samples(self, indices: Tensor) -> "Batch":
        """Return the batch of the N samples at the (N,) int64 `indices`."""
        return self.map_fields(lambda field: field.index_select(0, indices))

    def concatenate_samples(self, other: "Batch") -> "Batch":
        """Return this batch's samples followed by those of `other`, which has the same crop size.

        A field that only one batch has is dropped, except `depth` and `pseudo_label_mask`, which are
        filled with zeros: invalid depth and no pseudo-labels.
        """
        return Batch(**{name: torch.cat(pair) for name, pair in self._pair_fields(other).items()})

    def paste_pixels(self, donor: "Batch", mask: Tensor) -> "Batch":
        """Return a batch with the donor's values where `mask` is true, in all fields.

        Args:
            donor: A batch of the same batch size and crop size. A field that only one batch has is
                treated as in `concatenate_samples`.
            mask: (B, H, W) bool. It is resized for fields of a lower resolution, such as `logits`.
        """

        def paste_field(field: Tensor, donor_field: Tensor) -> Tensor:
            if field.ndim == 3:
                return torch.where(mask, donor_field, field)
            field_mask = mask[:, None]
            if field.shape[2:] != mask.shape[1:]:
                field_mask = F.interpolate(field_mask.float(), field.shape[2:], mode="nearest-exact").bool()
            return torch.where(field_mask, donor_field, field)

        return Batch(**{name: paste_field(*pair) for name, pair in self._pair_fields(donor).items()})

    def _pair_fields(self, other: "Batch") -> dict[str, tuple[Tensor, Tensor]]:
        """Return this batch's and the other batch's tensor for each field that can be combined."""
        pairs = {}
        for name, first in vars(self).items():
            second = vars(other)[name]
            if name in ZERO_FILLED_FIELDS:
                if first is None and second is not None:
                    first = second.new_zeros(len(self), *second.shape[1:])
                elif second is None and first is not None:
                    second = first.new_zeros(len(other), *first.shape[1:])
            if first is not None and second is not None:
                pairs[name] = (first, second)
        return pairs
