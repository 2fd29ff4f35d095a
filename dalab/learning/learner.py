"""The learner, which implements the training step of every method."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from mmengine.dist import get_world_size
from mmseg.models import BaseSegmentor, EncoderDecoder
from mmseg.registry import MODELS
from torch import Tensor
from torch.nn.modules.batchnorm import _BatchNorm

from ..io.class_loading import load_classes
from ..io.classes import ClassSetSource
from ..io.weights import guard_pretrained
from ..models import Adapter, build_segmentor
from ..models.decode_heads.depth_gated_head import load_depth_pretraining
from ..utils.distributed import all_reduce_mean
from ..utils.errors import InputError, check_choice, check_count, prefix_config_errors, suggest_choice
from ..utils.registry import build_registered
from .batch import Batch
from .part import Part, build_parts, find_training_batch_norms
from .step import Step
from .teacher import Teacher

Config = Mapping[str, Any]
LoaderData = Mapping[str, Mapping[str, Tensor]]  # the tensors of each stream by field name


@MODELS.register_module()
class Learner(BaseSegmentor):
    """Trains any MMSegmentation `EncoderDecoder` with named objectives.

    The objectives, teacher and labeler together define a method for supervised learning, semi-supervised
    learning, domain adaptation or knowledge distillation.

    Args:
        student: The MMSegmentation config of the segmentor.
        classes: The name, file or definition of the class set.
        objectives: Named objectives. Each is backpropagated before the next runs, so only one autograd
            graph is in memory at a time.
        teacher: The config of the teacher, by default an EMA `Teacher`. Pseudo-labels need one.
        labeler: The config of the labeler, by default an `ArgmaxLabeler`, which converts the teacher's
            output on unlabelled streams to pseudo-labels.
        predict_with: 'student' or 'teacher': the model that is evaluated and saved.
        depth_pretrained: The run directory or weights file of a depth network that initialises the student.
        data_preprocessor: The data preprocessor of `BaseSegmentor`. Training and prediction use the
            student's own.
        freeze: 'statistics' keeps the student's batch normalisation in evaluation mode. 'student' freezes
            the whole student, for objectives that train a separate network.
        freeze_from: The step from which `freeze='statistics'` applies.

    Attributes:
        steps_done (Tensor): The number of completed steps, as a scalar int64 buffer.
        is_frozen (bool): Whether `freeze` currently applies.
        last_step (Step | None): The most recent training step, for hooks.
        gradient_runner (Callable | None): If set, `train_step` calls it instead of `compute_gradients`,
            with the same arguments. The CUDA graph runner uses this.
    """

    steps_done: Tensor

    def __init__(
        self,
        student: Config,
        classes: ClassSetSource,
        objectives: Mapping[str, Config | None],
        teacher: Config | None = None,
        labeler: Config | None = None,
        predict_with: str = "student",
        depth_pretrained: str | None = None,
        data_preprocessor: Config | None = None,
        freeze: str | None = None,
        freeze_from: int = 0,
    ) -> None:
        super().__init__(data_preprocessor)
        self.classes = load_classes(classes)
        self.student = build_segmentor(student, len(self.classes))
        self.objectives = build_parts(objectives, "learner.objectives")
        if not self.objectives:
            raise InputError("learner.objectives is empty.")
        self.teacher: Teacher | None = None
        if teacher is not None:
            with prefix_config_errors("learner.teacher"):
                self.teacher = build_registered(MODELS, {"type": "Teacher", **teacher})
        with prefix_config_errors("learner.labeler"):
            self.labeler = build_registered(MODELS, {"type": "ArgmaxLabeler", **(labeler or {})})

        model_names = ["student"] if self.teacher is None else ["student", "teacher"]
        check_choice(dict.fromkeys(model_names), predict_with, "learner.predict_with")
        check_choice(dict.fromkeys(["None", "statistics", "student"]), str(freeze), "learner.freeze")
        check_count(0, freeze_from=freeze_from)
        if freeze_from and freeze != "statistics":
            raise InputError(
                f"learner.freeze_from={freeze_from} needs `freeze='statistics'`, but `freeze` is {freeze!r}."
            )
        self.predict_with = predict_with
        self.depth_pretrained = depth_pretrained
        self.freeze = freeze
        self.freeze_from = freeze_from
        self.is_frozen = bool(freeze) and freeze_from == 0
        if freeze == "student":
            self.student.requires_grad_(False)
        self.register_buffer("steps_done", torch.zeros((), dtype=torch.int64))
        self.last_step: Step | None = None
        self.gradient_runner: Callable[[LoaderData, Any], dict[str, Tensor]] | None = None

    def train_step(self, data: LoaderData, optim_wrapper: Any) -> dict[str, Tensor]:
        """Compute the gradients, step the optimizers and update the EMA teacher.

        Args:
            data: The data loader's tensors for each stream. See `Batch.from_loader`.
            optim_wrapper: A `LearnerOptimWrapper`.

        Returns:
            The scalars to log by name, still on the device.
        """
        if self.freeze and not self.is_frozen and optim_wrapper.step_count >= self.freeze_from:
            self.is_frozen = True
            self.train()
        compute_gradients = self.compute_gradients if self.gradient_runner is None else self.gradient_runner
        logs = compute_gradients(data, optim_wrapper)
        if get_world_size() > 1:
            all_reduce_mean(self.get_running_statistics())
        is_updated = optim_wrapper.finish_step()
        if is_updated and self.teacher:
            self.teacher.update_ema(self.student, optim_wrapper.update_count)
        self.steps_done += 1
        return logs

    def compute_gradients(self, data: LoaderData, optim_wrapper: Any) -> dict[str, Tensor]:
        """Run the forward and backward pass of each objective. Arguments and result are as in `train_step`.

        This executes the same tensor operations in every step, so a CUDA graph can capture it.
        """
        step = Step(
            student=Adapter(self.student),
            batches={
                name: Batch.from_loader(fields, self.steps_done.device) for name, fields in data.items()
            },
            unlabelled_streams={name for name, fields in data.items() if "label" not in fields},
            generate_pseudo_labels=self.generate_pseudo_labels,
            index=self.steps_done,
            teacher=Adapter(self.teacher.segmentor) if self.teacher else None,
        )
        self.last_step = step
        for name, objective in self.objectives.items():
            with optim_wrapper.optim_context(self):
                losses = objective(step)
            if losses:
                optim_wrapper.backward(sum(losses.values()))
            step.outputs[name] = {
                key: output.detach() for key, output in step.student.get_cached_outputs().items()
            }
            step.logs.update({f"{name}.{key}": loss.detach() for key, loss in losses.items()})
        return step.logs

    @torch.no_grad()
    def generate_pseudo_labels(self, batch: Batch, step: Step) -> Batch:
        """Return `batch` with the pseudo-labels and pixel weights from the teacher and the labeler."""
        assert self.teacher, "check_streams rejects unlabelled streams without a teacher"
        # An adapter caches its latest pass, so `step.teacher` would keep these features for the whole step.
        return self.labeler(Adapter(self.teacher.segmentor), batch, step)

    def train(self, mode: bool = True) -> "Learner":
        super().train(mode)
        if self.is_frozen:
            for module in self.student.modules():
                if self.freeze == "student" or isinstance(module, _BatchNorm):
                    module.training = False
        return self

    def get_parts(self) -> list[Part]:
        """Return all parts, including nested ones, in module order."""
        return [module for module in self.modules() if isinstance(module, Part)]

    def get_running_statistics(self) -> list[Tensor]:
        """Return the buffers that each process updates from its own batches, which must be synchronised."""
        buffers = []
        for batch_norm in find_training_batch_norms(self):
            if batch_norm.running_mean is not None and batch_norm.running_var is not None:
                buffers += [batch_norm.running_mean, batch_norm.running_var]
        for part in self.get_parts():
            buffers += part.statistics()
        return buffers

    def init_weights(self) -> None:
        """Initialise the student, load its pretrained weights, and call `attach_parts`."""
        with prefix_config_errors("model"):
            guard_pretrained(self.student)
            self.student.init_weights()
        if self.depth_pretrained:
            with prefix_config_errors("learner.depth_pretrained"):
                load_depth_pretraining(self.student, self.depth_pretrained)
        self.attach_parts()

    def attach_parts(self) -> None:
        """Initialise the teacher and the other parts from the student's current weights."""
        for part in self.get_parts():
            part.attach(Adapter(self.student), self.classes.names)
        self.train(self.training)

    def check_streams(self, labelled: Mapping[str, bool]) -> None:
        """Check that the configured streams match the streams that the parts use.

        Args:
            labelled: For each stream name, whether the stream has ground-truth labels.

        Raises:
            InputError: A stream is missing or unused, lacks required labels, or needs a missing teacher.
        """
        parts = self.get_parts()
        used_streams = {stream for part in parts for stream in part.get_streams()}
        ground_truth_streams = {stream for part in parts for stream in part.get_ground_truth_streams()}
        pseudo_label_streams = {stream for part in parts for stream in part.get_pseudo_label_streams()}
        for stream in sorted(used_streams, key=str):
            if stream not in labelled:
                raise InputError(
                    f"learner.objectives: there is no stream '{stream}'. {suggest_choice(stream, labelled)}"
                )
        for stream, has_labels in labelled.items():
            if stream not in used_streams:
                raise InputError(
                    f"streams.{stream}: no objective uses it. Add one, or set the stream to None."
                )
            if not has_labels and stream in ground_truth_streams:
                raise InputError(f"streams.{stream} is unlabelled, but an objective needs its labels.")
            if not has_labels and stream in pseudo_label_streams and self.teacher is None:
                raise InputError(
                    f"streams.{stream} is unlabelled and needs pseudo-labels, but `learner.teacher` is None."
                )

    @property
    def predictor(self) -> EncoderDecoder:
        """The segmentor that `predict_with` selects for evaluation and saving."""
        return self.teacher.segmentor if self.teacher and self.predict_with == "teacher" else self.student

    # The rest of the `BaseSegmentor` interface delegates to `predictor`.

    def val_step(self, data: Any) -> Any:
        return self.predictor.val_step(data)

    def test_step(self, data: Any) -> Any:
        return self.predictor.test_step(data)

    def extract_feat(self, inputs: Tensor) -> Any:
        return self.predictor.extract_feat(inputs)

    def encode_decode(self, inputs: Tensor, batch_data_samples: Any) -> Tensor:
        return self.predictor.encode_decode(inputs, batch_data_samples)

    def predict(self, inputs: Tensor, data_samples: Any = None) -> Any:
        return self.predictor.predict(inputs, data_samples)

    def _forward(self, inputs: Tensor, data_samples: Any = None) -> Any:
        return self.predictor(inputs, data_samples, mode="tensor")

    def loss(self, inputs: Tensor, data_samples: Any) -> dict:
        raise RuntimeError(
            "A Learner is trained through `train_step`, which MMEngine's DDP wrapper does not call. "
            "Set `runner_type='LearnerRunner'`."
        )
