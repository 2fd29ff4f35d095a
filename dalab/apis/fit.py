"""`dalab fit`."""

from collections.abc import Sequence
from pathlib import Path

from ..datasets.directory_options import (
    DirectoryPairs,
    LabelFormatNames,
    build_dataset_options,
    build_pair_options,
)
from ..evaluation import Report
from ..io.class_loading import load_classes
from ..io.classes import ClassSetSource
from ..planning.fit_controls import FitControls
from ..planning.fitting import FitJob
from ..planning.holdout import split_datasets
from ..planning.timed import TimeLimit
from ..utils.files import PathLike


def fit(
    labelled: DirectoryPairs,
    unlabelled: PathLike | Sequence[PathLike] = (),
    *,
    classes: ClassSetSource,
    minutes: float = 10,
    out: PathLike,
    validation: DirectoryPairs = (),
    label_format: LabelFormatNames = None,
    encoder: str | None = None,
    holdout: float | None = None,
    init: PathLike | None = None,
    steps: int | None = None,
    scale: Sequence[int] | None = None,
    seed: int = 0,
    resume: bool = False,
    overwrite: bool = False,
    started: float | None = None,
) -> Report:
    """Train a model from directories within `minutes`, into the run directory `out`.

    Args:
        labelled, validation: A pair of images and labels, or a list of pairs. Validation frames are only
            scored.
        unlabelled: Images, videos or directories of them from the target domain.
        classes: The name of a built-in class set, a class file or a list of names.
        label_format: One format for each pair, validation pairs last.
        encoder: A Hugging Face name or a directory; by default DINOv2-small, or DINOv2-base with a GPU.
        holdout: The fraction of each labelled pair to score instead of training on it, split by clip.
        init: An earlier run of `fit` to start from, with its encoder. Its classes may differ.
        steps: Train this many steps, with a plan that depends on neither `minutes` nor the machine's speed.
        scale: The two sides to resize frames to; by default chosen for `minutes`.
        resume: Finish the plan of an interrupted run in `out`, however long that takes. The data may have
            moved, but not changed.
        overwrite: Replace the run in `out`, once the new one has finished.
        started: The `time.monotonic()` from which `minutes` count; by default now.

    Returns:
        The scores on `validation` or, without it, statistics of the predictions.
    """
    time_limit = TimeLimit(minutes, started)
    labelled_datasets, validation_datasets = build_pair_options(labelled, validation, label_format)
    sources = [unlabelled] if isinstance(unlabelled, PathLike) else unlabelled
    unlabelled_datasets = [build_dataset_options(source, None, None) for source in sources]
    class_set = load_classes(classes)
    if holdout is not None:
        labelled_datasets, held_out_datasets = split_datasets(class_set, labelled_datasets, holdout)
        validation_datasets += held_out_datasets
    init_path = None if init is None else str(Path(init).expanduser().resolve())
    job = FitJob(
        labelled_datasets,
        unlabelled_datasets,
        validation_datasets,
        class_set,
        encoder,
        seed,
        FitControls(init_path, steps, None if scale is None else list(scale)),
    )
    return job.run(out, time_limit, resume, overwrite)
