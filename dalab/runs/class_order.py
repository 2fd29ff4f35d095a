"""Mapping the output channels of stored weights to a class set by name."""

from pathlib import Path

import torch
from mmseg.models.decode_heads.decode_head import BaseDecodeHead
from torch import nn

from ..io.classes import ClassSet, match_class_order
from ..io.weights import StateDict
from ..models.decode_heads import DetailPyramidHead
from ..ops import IGNORE_INDEX
from ..utils.errors import InputError


def _find_classifier_names(head: nn.Module, class_count: int) -> tuple[str, ...]:
    """Return the head's layers that have an output channel for each class, or none if that is uncertain.

    Besides `conv_seg`, any layer with `class_count` outputs may be class-specific, as in FCN-8s or HRDA.
    """
    if isinstance(head, DetailPyramidHead):
        return ("conv_seg", "shortcut")
    classifier = dict(head.named_children()).get("conv_seg")
    if not isinstance(classifier, nn.Conv2d):
        return ()
    if classifier.out_channels != class_count or classifier.in_channels == class_count:
        return ()
    for module in head.modules():
        output_axis = 1 if isinstance(module, nn.ConvTranspose2d) else 0
        tensors = [*module.parameters(recurse=False), *module.buffers(recurse=False)]
        if module is not classifier and any(
            class_count in tensor.shape[: output_axis + 1] for tensor in tensors
        ):
            return ()
    return ("conv_seg",)


def reorder_classifier_weights(
    segmentor: nn.Module,
    weights: StateDict,
    stored_names: list[str],
    class_names: list[str],
    path: Path,
    allow_new_classes: bool = False,
) -> StateDict:
    """Return `weights` with the classifiers' output channels in the order of `class_names`.

    Args:
        segmentor: The model that the weights are for.
        stored_names: The class of each output channel in `weights`. Letter case and synonyms may differ.
        path: The origin of `weights`, for messages.
        allow_new_classes: A class that is not in `stored_names` gets the weights that `segmentor` has.

    Raises:
        InputError: The two lists name different classes without `allow_new_classes`, or they differ and
            a head's class-specific layers are unknown.
    """
    stored_classes, classes = ClassSet(stored_names), ClassSet(class_names)
    class_order = match_class_order(classes, stored_classes)
    if class_order == list(range(len(classes))):
        return weights
    both_lists = f"It has {stored_names}, but `classes` has {class_names}."
    if class_order is None and not allow_new_classes:
        raise InputError(f"{path} was trained on other classes. {both_lists}")

    classifier_names = {
        name: _find_classifier_names(module, len(classes))
        for name, module in segmentor.named_modules()
        if isinstance(module, BaseDecodeHead)
    }
    if "decode_head" not in classifier_names or not all(classifier_names.values()):
        raise InputError(
            f"{path} has other classes or the classes in another order, and the output channels of this "
            f"model cannot be permuted. {both_lists} List `classes` in the order of the weights."
        )
    stored_channels = [stored_classes.find_index([name]) for name in class_names]
    initial_weights = segmentor.state_dict()
    reordered = dict(weights)
    for head_name, layer_names in classifier_names.items():
        for key in (f"{head_name}.{layer}.{kind}" for layer in layer_names for kind in ("weight", "bias")):
            initial = initial_weights.get(key)
            # Loading reports a missing tensor, or one of another shape.
            if (
                initial is None
                or key not in weights
                or weights[key].shape != (len(stored_names), *initial.shape[1:])
            ):
                continue
            rows = [
                initial[index] if channel == IGNORE_INDEX else weights[key][channel].to(initial)
                for index, channel in enumerate(stored_channels)
            ]
            reordered[key] = torch.stack(rows)
    return reordered
