"""The EMA teacher."""

import copy

import torch
from mmseg.models import EncoderDecoder
from mmseg.registry import MODELS
from torch import Tensor, nn

from ..models import Adapter
from ..utils.errors import check_count, check_ratio
from .part import FrozenPart, find_training_batch_norms


@MODELS.register_module()
class Teacher(FrozenPart):
    """An exponential moving average (EMA) of the student (mean teacher, Tarvainen and Valpola 2017).

    The teacher runs without dropout and has no auxiliary head.

    Args:
        decay: The EMA decay: the weight of the previous teacher in each update. With 1 and `ramp=False`,
            the teacher keeps its initial weights.
        batch_statistics: Batch normalisation uses the statistics of the unlabelled batch, as in DACS.
            If false, it uses an EMA of the student's running statistics.
        ramp: Limit the decay to 1 - 1 / (n + 1) in the n-th EMA update, so that the initial weights lose
            their influence quickly.
        every: The number of optimizer updates between EMA updates.
    """

    segmentor: EncoderDecoder

    def __init__(
        self, decay: float = 0.99, batch_statistics: bool = True, ramp: bool = True, every: int = 1
    ) -> None:
        super().__init__()
        check_ratio(decay=decay)
        check_count(1, every=every)
        self.decay = decay
        self.batch_statistics = batch_statistics
        self.ramp = ramp
        self.every = every
        self._unfrozen_batch_norms: list[nn.Module] = []

    def attach(self, student: Adapter, class_names: list[str]) -> None:
        # The EMA of a frozen parameter is the parameter itself, so both models share the tensor.
        shared_parameters = {
            id(parameter): parameter
            for parameter in student.segmentor.parameters()
            if not parameter.requires_grad
        }
        self.segmentor = copy.deepcopy(student.segmentor, shared_parameters).requires_grad_(False)
        if self.segmentor.with_auxiliary_head:
            del self.segmentor.auxiliary_head
        # Layers that the student keeps in evaluation mode (`norm_eval`) stay in that mode here.
        self.segmentor.train()
        self._unfrozen_batch_norms = list(find_training_batch_norms(self.segmentor))
        self.train(self.training)

    def train(self, mode: bool = True) -> "Teacher":
        super().train(mode)
        for batch_norm in self._unfrozen_batch_norms:
            batch_norm.train(mode and self.batch_statistics)
        return self

    @torch.no_grad()
    def update_ema(self, student: nn.Module, update_count: int) -> None:
        """Apply the EMA update, if one is due after `update_count` optimizer updates of `student`."""
        ema_update_count, remainder = divmod(update_count, self.every)
        student_weight = 1 - self.decay
        if self.ramp:
            student_weight = max(student_weight, 1 / (ema_update_count + 1))
        if remainder != 0 or student_weight == 0:
            return
        teacher_tensors = self._get_averaged_tensors(self.segmentor)
        student_tensors = self._get_averaged_tensors(student)
        unshared_names = [
            name for name, tensor in teacher_tensors.items() if tensor is not student_tensors[name]
        ]
        torch._foreach_lerp_(
            [teacher_tensors[name] for name in unshared_names],
            [student_tensors[name] for name in unshared_names],
            student_weight,
        )

    def _get_averaged_tensors(self, segmentor: nn.Module) -> dict[str, Tensor]:
        """Return the parameters and buffers of `segmentor` that the EMA covers, by name."""
        tensors: dict[str, Tensor] = dict(segmentor.named_parameters())
        if not self.batch_statistics:
            tensors.update(segmentor.named_buffers())
        return {name: tensor for name, tensor in tensors.items() if tensor.is_floating_point()}
