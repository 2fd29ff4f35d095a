"""`dalab distill`."""

from collections.abc import Sequence

from ..evaluation import Report
from ..inference.loading import StoredModel
from ..planning.distillation import DistillationJob
from ..planning.timed import TimeLimit
from ..utils.files import PathLike


def distill(
    model: PathLike,
    source: PathLike | Sequence[PathLike],
    *,
    student: PathLike = "dinov2_coarse",
    minutes: float = 20,
    out: PathLike,
    scale: Sequence[int] | None = None,
    seed: int = 0,
    resume: bool = False,
    overwrite: bool = False,
    started: float | None = None,
) -> Report:
    """Train a small student on a teacher's pseudo-labels within `minutes`, into the run directory `out`.

    Args:
        model: The teacher: a run directory or an exported file.
        source: An image, a video or a directory of them, or a list of these, which weigh equally in training.
        student: The name of a shipped student, or a config file with a `model`.
        scale: The two sides to resize frames to, for both models; by default the teacher's.
        resume, overwrite, started: As for `fit`.

    Returns:
        Statistics of the student's predictions, and its agreement with the teacher on held-out frames.
    """
    time_limit = TimeLimit(minutes, started)
    sources = [source] if isinstance(source, PathLike) else source
    job = DistillationJob(StoredModel(model, scale), sources, student, seed, out)
    return job.run(time_limit, resume, overwrite)
