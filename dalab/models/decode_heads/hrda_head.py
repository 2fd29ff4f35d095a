"""HRDA's multi-resolution decode head (Hoyer et al. 2022)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from mmengine.structures import PixelData
from mmseg.models.decode_heads.decode_head import BaseDecodeHead
from mmseg.registry import MODELS
from mmseg.structures import SegDataSample
from torch import Tensor

from ...ops.upsampled import resize_features
from ...utils.errors import InputError, check_ratio
from ..backbones.hrda_encoder import ContextStages
from ..interfaces import HeadOutput, LossTerm, MultiOutputHead


def _select_window(maps: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """Crop by index tensors, which unlike slices need not be read on the host."""
    return maps.index_select(-2, rows).index_select(-1, columns)


@dataclass
class HRDAOutput(HeadOutput):
    """The fused `logits` of a training pass, and those of its detail crop.

    Attributes:
        detail_logits: (B, C, h', w') logits of the detail crop.
        rows: The image rows of the detail crop.
        columns: The image columns of the detail crop.
        detail_loss_ratio: The fraction of the loss that comes from `detail_logits`.
    """

    detail_logits: Tensor
    rows: Tensor
    columns: Tensor
    detail_loss_ratio: float

    def crop_detail(self, maps: Tensor) -> Tensor:
        """Crop (..., H, W) `maps` to the detail crop."""
        return _select_window(maps, self.rows, self.columns)

    def get_prediction_terms(self, label: Tensor, weight: Tensor) -> list[LossTerm]:
        ratio = self.detail_loss_ratio
        return [
            LossTerm(self.logits, label, weight, 1 - ratio),
            LossTerm(self.detail_logits, self.crop_detail(label), self.crop_detail(weight), ratio),
        ]


class _WindowAxis(NamedTuple):
    """One axis of the image and of the detail window. A cell is one position of the context logits."""

    pixel_count: int
    cell_count: int
    window_cell_count: int

    @classmethod
    def from_sizes(cls, pixel_count: int, cell_count: int, window_pixel_count: int) -> "_WindowAxis":
        window_cell_count = max(1, round(window_pixel_count * cell_count / pixel_count))
        return cls(pixel_count, cell_count, min(cell_count, window_cell_count))

    def get_window_starts(self) -> list[int]:
        """Return the first cell of each sliding window, at a stride of half a window."""
        last_start = self.cell_count - self.window_cell_count
        stride = -(-self.window_cell_count // 2)
        return [*range(0, last_start, stride), last_start]

    def get_pixel_indices(self, start: Tensor | int, device: torch.device) -> Tensor:
        """Return the pixel indices of the window whose first cell is `start`."""
        length = self.window_cell_count * self.pixel_count // self.cell_count
        return start * self.pixel_count // self.cell_count + torch.arange(length, device=device)

    def get_detail_slice(self, start: int) -> slice:
        """Return the window's range in the detail logits, which have twice the context's resolution."""
        return slice(2 * start, 2 * (start + self.window_cell_count))

    def sample_window(self, device: torch.device) -> tuple[Tensor, Tensor, Tensor]:
        """Sample a window on `device`.

        Returns:
            Its pixel indices and, for each position of the fused logits, the nearest index in the window's
            logits and whether the position is inside the window.
        """
        start = torch.randint(self.cell_count - self.window_cell_count + 1, (), device=device)
        offsets = torch.arange(2 * self.cell_count, device=device) - 2 * start
        logit_indices = offsets.clamp(0, 2 * self.window_cell_count - 1)
        return self.get_pixel_indices(start, device), logit_indices, logit_indices == offsets


@MODELS.register_module()
class HRDAHead(BaseDecodeHead, MultiOutputHead):
    """Fuses low-resolution context and high-resolution detail logits (HRDA, Hoyer et al. 2022).

    The fusion weights are a per-class scale attention, predicted from the context. In training, the detail
    is one random crop. In evaluation, it comes from sliding windows with a stride of half their size.
    The backbone must be an `HRDAEncoder`.

    Args:
        head: The config of the decode head that both resolutions share.
        attention: The config of the decode head that predicts the scale attention.
        num_classes: The class count of both heads.
        detail_size: The (height, width) of the detail crop, in pixels.
        detail_share: The fraction of the loss that comes from the detail crop's own logits. The rest comes
            from the fused logits.
        **kwargs: Options of `BaseDecodeHead`.
    """

    def __init__(
        self,
        head: Mapping[str, Any],
        attention: Mapping[str, Any],
        num_classes: int,
        detail_size: Sequence[int] = (512, 512),
        detail_share: float = 0.1,
        **kwargs: Any,
    ) -> None:
        check_ratio(detail_share=detail_share)
        if len(detail_size) != 2 or min(detail_size) < 1:
            raise InputError(f"`detail_size` must be a positive (height, width), not {detail_size}.")
        super().__init__(1, 1, num_classes=num_classes, dropout_ratio=0, init_cfg=None, **kwargs)
        del self.conv_seg
        self.head = MODELS.build({**head, "num_classes": num_classes})
        self.attention = MODELS.build({**attention, "num_classes": num_classes})
        self.detail_size = detail_size
        self.detail_share = detail_share

    def forward(self, stages: ContextStages) -> Tensor:
        return self.forward_all(stages).logits

    def forward_all(self, inputs: ContextStages) -> HeadOutput:
        """Return the fused logits. In training the result is an `HRDAOutput`."""
        if not isinstance(inputs, ContextStages):
            raise InputError("HRDAHead requires a `backbone` of type HRDAEncoder, and no `neck`.")
        context_logits = self.head(inputs)
        attention = self._resize_maps(self.attention(inputs), context_logits.shape[2:]).sigmoid()
        y_axis = _WindowAxis.from_sizes(inputs.image.shape[2], context_logits.shape[2], self.detail_size[0])
        x_axis = _WindowAxis.from_sizes(inputs.image.shape[3], context_logits.shape[3], self.detail_size[1])
        if not self.training:
            detail_logits = self._predict_sliding_windows(inputs, y_axis, x_axis)
            return HeadOutput(self._fuse_logits(context_logits, detail_logits, attention))

        rows, logit_rows, row_mask = y_axis.sample_window(context_logits.device)
        columns, logit_columns, column_mask = x_axis.sample_window(context_logits.device)
        crop = _select_window(inputs.image, rows, columns)
        detail_logits = self._predict_detail(inputs, crop, y_axis, x_axis)
        window_mask = row_mask[:, None] & column_mask
        padded_logits = _select_window(detail_logits, logit_rows, logit_columns) * window_mask
        logits = self._fuse_logits(context_logits, padded_logits, attention * window_mask[::2, ::2])
        return HRDAOutput(logits, detail_logits, rows, columns, self.detail_share)

    def loss(self, inputs: Any, batch_data_samples: Sequence[Any], train_cfg: Any) -> dict[str, Tensor]:
        """Compute the losses under MMEngine's runner. dalab's learner uses `forward_all`."""
        output = self.forward_all(inputs)
        losses = self.loss_by_feat(output.logits, batch_data_samples)
        if not isinstance(output, HRDAOutput):
            return losses
        detail_samples = [
            SegDataSample(gt_sem_seg=PixelData(data=output.crop_detail(sample.gt_sem_seg.data)))
            for sample in batch_data_samples
        ]
        for name, detail_loss in self.loss_by_feat(output.detail_logits, detail_samples).items():
            if "loss" in name:  # by MMEngine's convention, the other entries are metrics
                losses[name] = torch.lerp(losses[name], detail_loss, self.detail_share)
        return losses

    def _resize_maps(self, maps: Tensor, size: Sequence[int]) -> Tensor:
        return resize_features(maps, size, self.align_corners)

    def _predict_detail(
        self, stages: ContextStages, crops: Tensor, y_axis: _WindowAxis, x_axis: _WindowAxis
    ) -> Tensor:
        size = (2 * y_axis.window_cell_count, 2 * x_axis.window_cell_count)
        return self._resize_maps(self.head(stages.encoder(crops)), size)

    def _predict_sliding_windows(
        self, stages: ContextStages, y_axis: _WindowAxis, x_axis: _WindowAxis
    ) -> Tensor:
        """Return the mean logits of overlapping windows. Each row of windows is one batch."""
        image = stages.image
        logit_sum = image.new_zeros(
            len(image), self.out_channels, 2 * y_axis.cell_count, 2 * x_axis.cell_count
        )
        window_count = torch.zeros_like(logit_sum[:1, :1])
        x_starts = x_axis.get_window_starts()
        window_columns = [x_axis.get_pixel_indices(x_start, image.device) for x_start in x_starts]
        for y_start in y_axis.get_window_starts():
            rows = y_axis.get_pixel_indices(y_start, image.device)
            crops = torch.cat([_select_window(image, rows, columns) for columns in window_columns])
            window_logits = self._predict_detail(stages, crops, y_axis, x_axis).split(len(image))
            for x_start, logits in zip(x_starts, window_logits, strict=True):
                window = (..., y_axis.get_detail_slice(y_start), x_axis.get_detail_slice(x_start))
                logit_sum[window] += logits
                window_count[window] += 1
        return logit_sum / window_count

    def _fuse_logits(self, context_logits: Tensor, detail_logits: Tensor, attention: Tensor) -> Tensor:
        size = detail_logits.shape[2:]
        context_term = self._resize_maps((1 - attention) * context_logits, size)
        return context_term + self._resize_maps(attention, size) * detail_logits
