"""`dalab pseudo-label`."""

from collections.abc import Sequence
from pathlib import Path

from ..inference.depth_input import DepthInput
from ..inference.loading import StoredModel
from ..inference.model_hash import compute_model_hash
from ..io.classes import match_class_order
from ..io.clips import Clip, find_clips
from ..io.content_hash import compute_json_hash
from ..io.label_set import LabelSet
from ..labeling.fusion import Ensemble, PseudoLabeller
from ..labeling.job import LabellingJob
from ..labeling.output import write_label_set
from ..labeling.thresholds import Coverage
from ..runs.run_directory import RunDirectory
from ..utils.device import get_default_device
from ..utils.distributed import init_distributed
from ..utils.errors import InputError, check_count
from ..video.flow import list_flow_weight_files, load_flow_estimator

MAX_RADIUS = 64
MAX_ZOOM = 4


def pseudo_label(
    model: str | Path | Sequence[str | Path],
    source: str | Path | list[Clip],
    out: str | Path,
    dense: bool = False,
    threshold: float = 0.9,
    keep: float = 0.5,
    radius: int = 16,
    every: int = 1,
    flip: bool = False,
    zooms: Sequence[float] = (1.0,),
    scale: Sequence[int] | None = None,
    flow: str = "dis",
    flow_weights: str | Path | None = None,
    overlay: bool = True,
    overwrite: bool = False,
    depth: str | Path | bool | None = None,
    depth_format: str | None = None,
    runtime: str | None = None,
) -> Coverage:
    """Pseudo-label an image, a video or a directory of them. An interrupted job continues.

    Args:
        model: A run directory or an exported file, or several to average. Their classes are matched by
            name, and the label set has the first one's.
        source: The image, video or directory.
        out: The directory of the label set.
        dense: Label every pixel.
        threshold, keep: Unless `dense`, pixels with a confidence below `threshold` are 255, except that
            each class keeps at least the fraction `keep` of its pixels.
        radius: Predictions are fused over this many frames in each direction; 0 labels frame by frame.
        every: The keyframe interval. The network runs only on keyframes and at each scene cut.
        flip, zooms: Test-time augmentation: horizontal flips, and views at these factors of `scale`.
        scale: The longer and shorter side to rescale frames to for the network; by default the run's.
        flow, flow_weights: 'dis', 'raft' or 'raft-small', and a file with RAFT's weights.
        overlay: Write `overlay.mp4`.
        overwrite: Replace the label set in `out`. Files that the user wrote or edited are never replaced.
        depth, depth_format: For an RGB-D model: a directory of maps named as the frames, or False for none.
        runtime: As for `predict`.

    Returns:
        The frame count, and the pixels kept of each class.
    """
    init_distributed()
    check_count(0, MAX_RADIUS, radius=radius)
    check_count(1, MAX_RADIUS, every=every)
    if not zooms or not all(0 < zoom <= MAX_ZOOM for zoom in zooms):
        raise InputError(f"`zooms` must be factors above 0 and up to {MAX_ZOOM}, not {zooms}.")
    locations = [model] if isinstance(model, str | Path) else list(model)
    if not locations:
        raise InputError("`model` is an empty list.")
    stored_models = [StoredModel(location, scale) for location in locations]
    first_model = stored_models[0]
    class_orders = []
    for location, stored_model in zip(locations, stored_models, strict=True):
        class_order = match_class_order(first_model.classes, stored_model.classes)
        if class_order is None:
            raise InputError(f"`model`: {location} and {locations[0]} must have the same classes.")
        class_orders.append(class_order)

    label_set = LabelSet(out)
    depth_input = DepthInput(first_model.takes_depth, first_model.hha, depth, depth_format)
    if isinstance(source, list):
        clips = source
    else:
        label_set.check_no_path_overlap(source)
        clips = find_clips(Path(source), exclude=[*label_set.list_entry_paths(), *depth_input.list_files()])
    depth_input.pair_frames(clips)
    options = {
        "command": "pseudo-label",
        "radius": radius,
        "every": every,
        "flip": flip,
        "zooms": list(zooms),
        "scale": first_model.scale,
        "flow": flow,
        "depth_format": depth_format,
    }
    source_files = [
        *map(RunDirectory.find_weights, locations),
        *list_flow_weight_files(flow_weights),
        *depth_input.files.values(),
    ]
    model_hash = compute_json_hash([compute_model_hash(location) for location in locations])
    job = LabellingJob(
        clips, first_model.classes, options, source_files, 0.0 if dense else threshold, keep, model_hash
    )
    predictors = [stored_model.build_predictor(runtime) for stored_model in stored_models]
    ensemble = Ensemble(predictors, class_orders, zooms, flip)
    flow_estimator = load_flow_estimator(flow, flow_weights, get_default_device())
    labeller = PseudoLabeller(ensemble, first_model.scale, depth_input, flow_estimator, radius, every)
    return write_label_set(label_set, job, labeller.label_clip, overlay, overwrite)
