"""The optimizer wrapper: mixed precision, gradient accumulation, all-reduce and fused updates."""

import inspect
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Protocol, runtime_checkable

import torch
from mmengine.logging import MMLogger
from mmengine.optim import DefaultOptimWrapperConstructor, OptimWrapper
from mmseg.registry import OPTIM_WRAPPER_CONSTRUCTORS, OPTIM_WRAPPERS, OPTIMIZERS
from torch import Tensor, nn
from torch.optim import Optimizer

from ..ops.precision import autocast
from ..utils.device import resolve_precision
from ..utils.distributed import all_reduce_mean
from ..utils.errors import InputError, check_choice
from ..utils.registry import build_registered, check_options

PARAMWISE_OPTIONS = (
    "custom_keys",
    "bias_lr_mult",
    "bias_decay_mult",
    "norm_decay_mult",
    "dwconv_decay_mult",
    "flat_decay_mult",
)
CUSTOM_KEY_OPTIONS = ("lr_mult", "decay_mult")
ParameterGroup = dict[str, Any]


@runtime_checkable
class HasOwnOptimizer(Protocol):
    """A module that a separate optimizer trains, such as a discriminator."""

    own_optimizer: Mapping[str, Any] | None  # the config of that optimizer


@runtime_checkable
class HasRateFactors(Protocol):
    """A module that scales the learning rates of its parameters, as layer-wise decay does."""

    def get_lr_multipliers(self) -> dict[Tensor, float]: ...


def list_parameters(optimizer: Optimizer) -> list[Tensor]:
    """Return the parameters of all groups, in the order of the optimizer's state dict."""
    return [parameter for group in optimizer.param_groups for parameter in group["params"]]


@OPTIM_WRAPPERS.register_module()
class LearnerOptimWrapper(OptimWrapper):
    """Takes any number of backward passes in a step, in mixed precision on GPUs and CPUs.

    Gradients are averaged over processes here, once, before the update. DDP's hooks would need to
    know which pass is the last, and silently desynchronise for some orders of passes.

    Args:
        precision: 'auto', 'float32', 'bfloat16' or 'float16'.
        accumulative_counts: The number of steps, not of backward passes, in each update.
        clip_grad: As in MMEngine's `OptimWrapper`.
        others: The optimizers of modules that have their own, such as discriminators. They follow the
            same schedule, and their gradients are not clipped.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        precision: str = "auto",
        accumulative_counts: int = 1,
        clip_grad: dict | None = None,
        others: Sequence[Optimizer] = (),
    ) -> None:
        super().__init__(optimizer, accumulative_counts, clip_grad)
        self.optimizers = [optimizer, *others]
        self.parameters = [
            parameter for optimizer in self.optimizers for parameter in list_parameters(optimizer)
        ]
        if self.clip_grad_kwargs:  # a misspelt option would otherwise fail only at the first update
            check_options(self.clip_func, self.clip_grad_kwargs)
        self.device = self.parameters[0].device
        self.dtype = resolve_precision(precision, self.device)
        # Only float16 has too little range for small gradients.
        self.scaler = torch.amp.GradScaler(self.device.type) if self.dtype == torch.float16 else None
        self.parameters_with_gradients: list[Tensor] = []
        self.keeps_gradients = False

    @property
    def param_groups(self) -> list[ParameterGroup]:
        """The groups of all optimizers, which the schedulers update."""
        other_groups = [group for optimizer in self.optimizers[1:] for group in optimizer.param_groups]
        return [*super().param_groups, *other_groups]

    @property
    def step_count(self) -> int:
        """The number of finished steps."""
        return self._inner_count

    @property
    def update_count(self) -> int:
        """The number of parameter updates, including one that is still accumulating."""
        return (self._inner_count + self._accumulative_counts - 1) // self._accumulative_counts

    def zero_grad(self, **kwargs: Any) -> None:
        for optimizer in self.optimizers:
            optimizer.zero_grad(**kwargs)

    @contextmanager
    def optim_context(self, model: nn.Module) -> Iterator[None]:
        with autocast(self.dtype, self.device):
            yield

    def backward(self, loss: Tensor, **kwargs: Any) -> None:
        loss = loss / self._accumulative_counts
        if self.scaler:
            loss = self.scaler.scale(loss)
        loss.backward(**kwargs)

    def update_params(self, loss: Tensor, step_kwargs: Any = None, zero_kwargs: Any = None) -> None:
        """Run a whole step for one `loss`, as MMEngine's models expect."""
        self.backward(loss)
        self.finish_step()

    def keep_gradients(self) -> None:
        """Keep the gradients allocated between steps from now on, as a CUDA graph requires."""
        self.keeps_gradients = True
        for parameter in self.parameters_with_gradients:
            if parameter.grad is None:
                parameter.grad = torch.zeros_like(parameter)

    def finish_step(self) -> bool:
        """Count a step, update the parameters if accumulation is complete, and return whether it was."""
        self._inner_count += 1
        self.parameters_with_gradients = [
            parameter for parameter in self.parameters if parameter.grad is not None
        ]
        if not self.should_update():
            return False
        gradients = [
            parameter.grad for parameter in self.parameters_with_gradients if parameter.grad is not None
        ]
        all_reduce_mean(gradients)
        self.step()
        if self.keeps_gradients:
            torch._foreach_zero_(gradients)
        else:
            self.zero_grad()
        return True

    def step(self, **kwargs: Any) -> None:
        if self.clip_grad_kwargs:
            if self.scaler:
                self.scaler.unscale_(self.optimizer)
            # MMEngine's `_clip_grad` also logs the norm, which synchronises with the GPU.
            self.clip_func(list_parameters(self.optimizer), **self.clip_grad_kwargs)
        for optimizer in self.optimizers:
            if self.scaler:
                self.scaler.step(optimizer)
            else:
                optimizer.step()
        if self.scaler:
            self.scaler.update()


@OPTIM_WRAPPER_CONSTRUCTORS.register_module()
class FusedOptimConstructor(DefaultOptimWrapperConstructor):
    """Reads MMEngine's `paramwise_cfg`, and builds a fused optimizer with a group for each distinct setting.

    MMEngine's constructor builds one group for each tensor, so that every tensor is updated separately.
    A module with an `own_optimizer` config gets that optimizer instead, and one with `rate_factors`
    scales the learning rates of its parameters.
    """

    def __call__(self, model: nn.Module) -> OptimWrapper:
        self._check_paramwise_options(model)
        other_optimizers = [
            _build_optimizer(module.own_optimizer, [{"params": list(module.parameters())}])
            for module in model.modules()
            if isinstance(module, HasOwnOptimizer) and module.own_optimizer
        ]
        excluded = {parameter for optimizer in other_optimizers for parameter in list_parameters(optimizer)}
        optimizer = _build_optimizer(self.optimizer_cfg, self._group_parameters(model, excluded))
        config = {"type": "LearnerOptimWrapper", **self.optim_wrapper_cfg}
        return build_registered(
            OPTIM_WRAPPERS, {**config, "optimizer": optimizer, "others": other_optimizers}
        )

    def _check_paramwise_options(self, model: nn.Module) -> None:
        for option in self.paramwise_cfg:
            check_choice(dict.fromkeys(PARAMWISE_OPTIONS), option, "paramwise_cfg option")
        names = [name for name, parameter in model.named_parameters() if parameter.requires_grad]
        for key, multipliers in self.paramwise_cfg.get("custom_keys", {}).items():
            if not any(key in name for name in names):
                raise InputError(f"paramwise_cfg.custom_keys: no trained parameter has '{key}' in its name.")
            for option in multipliers:
                check_choice(dict.fromkeys(CUSTOM_KEY_OPTIONS), option, f"option of custom_keys.{key}")

    def _group_parameters(self, model: nn.Module, excluded: set[Tensor]) -> list[ParameterGroup]:
        """Return one group for each learning rate and weight decay, without frozen or `excluded` tensors."""
        tensor_groups: list[ParameterGroup] = []
        logger = MMLogger.get_current_instance()
        logger.disabled = True  # `add_params` logs a line for each tensor, and warns of each frozen one
        try:
            self.add_params(tensor_groups, model)
        finally:
            logger.disabled = False
        rate_factors: dict[Tensor, float] = {}
        for module in model.modules():
            if isinstance(module, HasRateFactors):
                rate_factors.update(module.get_lr_multipliers())

        merged_groups: dict[str, ParameterGroup] = {}
        for group in tensor_groups:
            settings = {key: value for key, value in group.items() if key in ("lr", "weight_decay")}
            rate_factor = rate_factors.get(group["params"][0], 1.0)
            if rate_factor != 1:
                settings["lr"] = rate_factor * settings.get("lr", self.optimizer_cfg["lr"])
            merged_group = merged_groups.setdefault(repr(settings), {**settings, "params": []})
            merged_group["params"] += [
                parameter
                for parameter in group["params"]
                if parameter.requires_grad and parameter not in excluded
            ]
        groups = [group for group in merged_groups.values() if group["params"]]
        if not groups:
            raise InputError("every parameter is frozen, so there is nothing to train.")
        return groups


def _build_optimizer(config: Mapping[str, Any], groups: list[ParameterGroup]) -> Optimizer:
    """Build the optimizer of `config`, with fused kernels if it has them for the parameters' device."""
    optimizer_type = OPTIMIZERS.get(config["type"])
    parameter = groups[0]["params"][0]
    has_fused_kernels = parameter.is_cuda or (parameter.is_cpu and torch.__version__ >= "2.4")
    defaults = {}
    if optimizer_type and has_fused_kernels and "fused" in inspect.signature(optimizer_type).parameters:
        defaults["fused"] = True
    return build_registered(OPTIMIZERS, {**defaults, **config, "params": groups})
