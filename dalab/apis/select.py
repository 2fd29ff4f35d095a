"""`dalab select`."""

from pathlib import Path

from ..io.clips import count_frames, find_clips
from ..io.output_directory import OutputDirectory
from ..labeling.candidate_frames import (
    MAX_CANDIDATE_COUNT,
    SELECTION_LIST_NAME,
    CandidateEncoder,
    list_nested_selections,
    write_selection,
)
from ..labeling.frame_selection import choose_frames, count_visual_words
from ..models.backbones.foundation import get_default_encoder
from ..planning.budget import TOKEN_CELL_SIZE, compute_scale_for_tokens
from ..utils.console import message_console
from ..utils.errors import InputError, check_count, raise_errors
from ..utils.files import reject_symlinks
from .load import load

TOKENS_PER_FRAME = 432


def select(
    source: str | Path,
    count: int,
    out: str | Path,
    model: str | Path | None = None,
    known: str | Path | None = None,
    encoder: str | None = None,
) -> list[Path]:
    """Select the frames to label next (active learning), and copy them to `out/images`.

    Args:
        source: An image, a video or a directory of them. Of a long one, evenly spaced frames are considered.
        count: How many frames to select.
        out: The output directory, which must not hold images or an earlier selection.
        model: A run directory. Regions in which its entropy is high then count more.
        known: Images that are already labelled. Content that they show counts less.
        encoder: The hub name or directory of the vision transformer that compares frames.

    Returns:
        The paths of the copies, the most useful first.
    """
    check_count(1, MAX_CANDIDATE_COUNT, count=count)
    output = OutputDirectory(out, "select")
    with output.lock():
        reject_symlinks([output.path / "images", output.path / SELECTION_LIST_NAME])
        if (output.path / SELECTION_LIST_NAME).exists() or any(output.path.glob("images/*")):
            raise InputError(f"{out} already holds images or a selection. Choose another `out`.")
        clips = find_clips(Path(source), exclude=list_nested_selections(Path(source)))
        labelled_clips = find_clips(Path(known)) if known else []
        segmentor = load(model) if model else None
        candidate_encoder = CandidateEncoder(
            encoder or get_default_encoder(),
            TOKEN_CELL_SIZE,
            lambda size: compute_scale_for_tokens([size], TOKENS_PER_FRAME),
        )
        frame_count = count_frames(clips)
        if frame_count > MAX_CANDIDATE_COUNT:
            message_console.print(f"Considering {MAX_CANDIDATE_COUNT} of {frame_count} frames")
        errors: list[str] = []
        labelled_frames = candidate_encoder.encode_clips(labelled_clips, None, errors)
        candidates = candidate_encoder.encode_clips(clips, segmentor, errors)
        raise_errors(errors)
        if count > len(candidates):
            raise InputError(
                f"Cannot select {count} of the {len(candidates)} frame(s) considered in {source}."
            )
        frames = [*labelled_frames, *candidates]
        word_counts = count_visual_words(
            [frame.tokens for frame in frames], [frame.weights for frame in frames]
        )
        labelled_counts = word_counts[: len(labelled_frames)].sum(0)
        indices = choose_frames(word_counts[len(labelled_frames) :], count, labelled_counts)
        return write_selection(output, [candidates[index] for index in indices])
