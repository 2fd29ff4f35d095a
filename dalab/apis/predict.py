"""`dalab predict`."""

from collections.abc import Sequence
from pathlib import Path

from ..inference.clip_prediction import write_predictions
from ..inference.depth_input import DepthInput
from ..inference.loading import StoredModel
from ..inference.model_hash import compute_model_hash
from ..io.clips import find_clips


def predict(
    model: str | Path,
    source: str | Path,
    out: str | Path,
    scale: Sequence[int] | None = None,
    overwrite: bool = False,
    depth: str | Path | bool | None = None,
    depth_format: str | None = None,
    runtime: str | None = None,
    schedule: str | None = None,
    every: int | None = None,
    threshold: float | None = None,
    update: str | Path | None = None,
) -> list[Path]:
    """Segment an image, a video or a directory of them, and write palette PNGs to `out/labels`.

    Args:
        model: A run directory or an exported file.
        source: The image, video or directory.
        out: The output directory. It may hold the same model's predictions of other inputs.
        scale: The longer and shorter side to rescale frames to for the network; by default the scale that
            the run was evaluated at. Labels always have their frame's size.
        overwrite: Replace earlier predictions. Files that the user wrote or edited are never replaced.
        depth, depth_format: For an RGB-D model: a directory of maps named as the frames, or False for none.
        runtime: For an exported file: 'onnxruntime', 'openvino' or 'openvino-float32'; else the fastest.
        schedule, every, threshold, update: A keyframe schedule for video, and its options.

    Returns:
        The paths of the label files, in the order of the frames.
    """
    stored_model = StoredModel(model, scale)
    depth_input = DepthInput(stored_model.takes_depth, stored_model.hha, depth, depth_format)
    clips = find_clips(Path(source), exclude=[Path(out, "labels"), *depth_input.list_files()])
    depth_input.pair_frames(clips)
    predictor = stored_model.build_video_predictor(
        runtime, schedule, update, every=every, threshold=threshold
    )
    return write_predictions(
        predictor,
        clips,
        stored_model.scale,
        depth_input,
        classes=stored_model.classes,
        model_hash=compute_model_hash(model),
        source=Path(source),
        out=Path(out),
        overwrite=overwrite,
    )
