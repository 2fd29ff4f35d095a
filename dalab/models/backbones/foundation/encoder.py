"""A vision transformer as a backbone: frozen, adapted with Rein, or fine-tuned."""

import re
from collections.abc import Mapping, Sequence
from fractions import Fraction
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from mmengine.model import BaseModule
from mmseg.registry import MODELS
from torch import Tensor

from ....io.weights import load_state_dict_strict, read_weights
from ....ops.precision import autocast
from ....ops.upsampled import divide_and_round
from ....utils.errors import InputError, check_choice, check_ratio
from ...interfaces import TokenBackbone
from .rein import Rein
from .sources import convert_to_timm_keys

# An allowlist, because a stored config must not be able to set timm's options that open files.
ALLOWED_TIMM_OPTIONS = (
    "embed_dim",
    "depth",
    "num_heads",
    "mlp_ratio",
    "img_size",
    "patch_size",
    "reg_tokens",
    "no_embed_class",
    "drop_path_rate",
)


def _build_vision_transformer(architecture: str, options: Mapping[str, Any]) -> Any:
    import timm

    from .attention import ChunkedAttention

    check_choice(dict.fromkeys(timm.list_models()), architecture, "timm architecture")
    for option in options:
        check_choice(dict.fromkeys(ALLOWED_TIMM_OPTIONS), option, "option of the encoder")
    try:
        model: Any = timm.create_model(
            architecture, num_classes=0, global_pool="", dynamic_img_size=True, **options
        )
    except TypeError as error:
        raise InputError(f"`architecture` '{architecture}' is not a plain vision transformer.") from error
    for block in model.blocks:
        if ChunkedAttention.can_replace(block.attn):
            block.attn.__class__ = ChunkedAttention
    return model


@MODELS.register_module()
class FoundationEncoder(BaseModule, TokenBackbone):
    """A timm vision transformer, such as DINOv2, as a backbone.

    It returns the normalised image, from which a head can recover fine detail, followed by the
    layer-normalised token maps of the selected blocks.

    Args:
        architecture: The timm name of the vision transformer.
        pretrained: A hub name, directory or file with timm's keys or those of a DINOv2 from transformers.
        options: Overrides of the architecture's size, such as `depth` or `embed_dim`.
        blocks: The indices of the blocks to return. Negative indices count from the end.
        join: Concatenate their tokens into one map.
        cell: The stride of the token map, in image pixels. The default is the patch size. The image is
            resized to match.
        tune: 'frozen', 'rein' (adapters on a frozen transformer) or 'full' (fine-tuning).
        layer_decay: With 'full', the ratio of each block's learning rate to the next block's.
    """

    def __init__(
        self,
        architecture: str,
        pretrained: str | None = None,
        options: Mapping[str, Any] | None = None,
        blocks: Sequence[int] = (-1,),
        join: bool = False,
        cell: float | None = None,
        tune: str = "frozen",
        layer_decay: float = 1.0,
    ) -> None:
        super().__init__()
        check_choice(dict.fromkeys(["frozen", "rein", "full"]), tune, "tune")
        check_ratio(layer_decay=layer_decay)
        if cell is not None and cell < 1:
            raise InputError(f"`cell` must be at least 1, not {cell}.")
        self.vit = _build_vision_transformer(architecture, options or {})
        block_count = len(self.vit.blocks)
        if not all(-block_count <= index < block_count for index in blocks):
            raise InputError(f"`blocks` is {blocks}, but {architecture} has only {block_count} blocks.")
        self.width = self.vit.embed_dim
        self.patch_size = self.vit.patch_embed.patch_size[0]
        self.pretrained = pretrained
        self.blocks = [index % block_count for index in blocks]
        self.join = join
        self.cell = cell or self.patch_size
        self.tune = tune
        self.layer_decay = layer_decay
        self.vit.requires_grad_(tune == "full")
        if tune == "rein":
            self.rein = Rein(block_count, self.width, self.vit.num_prefix_tokens)
            for index, block in enumerate(self.vit.blocks):
                block.register_forward_hook(partial(self.rein, index))

    def init_weights(self) -> None:
        if self.pretrained:
            weights = convert_to_timm_keys(read_weights(self.pretrained))
            load_state_dict_strict(self.vit, weights, self.pretrained)

    def train(self, mode: bool = True) -> "FoundationEncoder":
        super().train(mode)
        self.vit.train(mode and self.tune == "full")
        return self

    def get_lr_multipliers(self) -> dict[Tensor, float]:
        """Return each parameter's learning rate multiplier. The embeddings count as block -1."""
        last_index = len(self.vit.blocks) - 1
        multipliers = {}
        for name, parameter in self.vit.named_parameters():
            match = re.match(r"blocks\.(\d+)", name)
            if match:
                block_index = int(match[1])
            elif name.startswith("norm."):
                block_index = last_index
            else:
                block_index = -1
            multipliers[parameter] = self.layer_decay ** (last_index - block_index)
        return multipliers

    def encode_tokens(self, image: Tensor) -> Tensor:
        """Encode a normalised (B, 3, H, W) `image` as (B, len(`blocks`) * D, H / `cell`, W / `cell`)."""
        stride = Fraction(self.cell).limit_denominator(1000)
        grid_size = [
            divide_and_round(length * stride.denominator, stride.numerator) for length in image.shape[2:]
        ]
        input_size = [self.patch_size * length for length in grid_size]
        is_symbolic = not isinstance(input_size[0], int)  # during export
        if is_symbolic or input_size != list(image.shape[2:]):
            with autocast(torch.float32, image.device):
                image = F.interpolate(image, input_size, mode="bicubic")
        block_tokens = self.vit.forward_intermediates(
            image, indices=self.blocks, norm=True, stop_early=True, output_fmt="NLC", intermediates_only=True
        )
        return torch.cat(block_tokens, 2).unflatten(1, grid_size).permute(0, 3, 1, 2)

    def build_stages(self, image: Tensor, tokens: Tensor) -> tuple[Tensor, ...]:
        return (image, tokens) if self.join else (image, *tokens.split(self.width, 1))

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        return self.build_stages(image, self.encode_tokens(image))
