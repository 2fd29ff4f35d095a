"""The state that the parts share during one training step."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from torch import Tensor

from ..models import Adapter
from ..ops import IGNORE_INDEX
from .batch import Batch


@dataclass
class Step:
    """The models, batches and intermediate results of one training step.

    The learner creates one for each step and passes it to every view, objective, regularizer and labeler.

    Attributes:
        student: The adapter of the student. For example, `student.logits(features)` is (B, C, h, w).
        batches: The batch of each stream as loaded, without views or pseudo-labels.
        unlabelled_streams: The names of the streams that have no ground-truth labels.
        generate_pseudo_labels: Runs the teacher and the labeler on a batch. Parts call
            `get_labelled_batch` instead, which caches the result.
        index: The number of completed steps, as a scalar int64 tensor on the device. Use it in tensor
            arithmetic: a Python branch on it synchronises with the device and prevents CUDA graph capture.
        logs: Detached scalar tensors to log, by name. The learner adds each loss as `objective.loss`.
            Every step and every process must log the same names.
        pictures: The batches to visualise by title, each with (B, C, h, w) student logits or None.
        outputs: The student's detached outputs in the forward pass of each earlier objective, by objective
            name and output name. For example, `outputs["source"]["logits"]` is (B, C, h, w).
        teacher: The adapter of the teacher, or None if the learner has no teacher.
        pseudo_labelled: The pseudo-labelled batches computed so far in this step, by stream name.
    """

    student: Adapter
    batches: Mapping[str, Batch]
    unlabelled_streams: set[str]
    generate_pseudo_labels: Callable[[Batch, "Step"], Batch]
    index: Tensor
    logs: dict[str, Tensor] = field(default_factory=dict)
    visualizations: dict[str, tuple[Batch, Tensor | None]] = field(default_factory=dict)
    outputs: dict[str, dict[str, Tensor]] = field(default_factory=dict)
    teacher: Adapter | None = None
    pseudo_labelled_batches: dict[str, Batch] = field(default_factory=dict)

    def get_labelled_batch(self, stream: str) -> Batch:
        """Return the batch of `stream` with its ground-truth labels, or with pseudo-labels if it has none.

        The teacher runs at most once for each stream in a step. The mean pixel weight of its pseudo-labels
        is logged as `<stream>.pseudo_weight`.
        """
        if stream not in self.unlabelled_streams:
            return self.batches[stream]
        if stream not in self.pseudo_labelled_batches:
            batch = self.generate_pseudo_labels(self.batches[stream], self)
            batch = replace(batch, pseudo_label_mask=batch.label != IGNORE_INDEX)
            self.pseudo_labelled_batches[stream] = batch
            self.logs[f"{stream}.pseudo_weight"] = batch.weight.mean()
            self.add_visualization(f"{stream}, pseudo-labelled", batch)
        return self.pseudo_labelled_batches[stream]

    def add_visualization(self, title: str, batch: Batch, logits: Tensor | None = None) -> None:
        """Add a row to the training images that `PicturesHook` saves.

        Args:
            title: The caption of the row. A row with the same title is replaced.
            batch: The batch, of which the first sample is drawn.
            logits: (B, C, h, w) logits of the student on `batch`, drawn as its prediction.
        """
        self.visualizations[title] = (batch, None if logits is None else logits.detach())
