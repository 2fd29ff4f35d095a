"""`dalab propagate`."""

from pathlib import Path

from ..datasets.label_distribution import check_label_distribution
from ..io.class_loading import load_classes
from ..io.classes import ClassSetSource
from ..io.keyframe_labels import find_labelled_clips
from ..io.label_formats import LabelFormatSource
from ..io.label_set import LabelSet
from ..labeling.job import LabellingJob, compute_repr_hash
from ..labeling.keyframes import LabelPropagator, count_keyframe_pixels
from ..labeling.output import write_label_set
from ..labeling.thresholds import Coverage
from ..utils.device import get_default_device
from ..utils.distributed import init_distributed
from ..utils.errors import InputError, check_count
from ..video.flow import list_flow_weight_files, load_flow_estimator


def propagate(
    frames: str | Path,
    key_labels: str | Path,
    classes: ClassSetSource,
    out: str | Path,
    dense: bool = False,
    threshold: float = 0.87,
    reach: int = 250,
    joint: bool = False,
    flow: str = "dis",
    flow_weights: str | Path | None = None,
    label_format: LabelFormatSource = None,
    overlay: bool = True,
    overwrite: bool = False,
) -> Coverage:
    """Propagate the labels of keyframes over their clips, into a label set. An interrupted job continues.

    Args:
        frames: A video, or a directory of frames or videos.
        key_labels: The keyframes' labels, named as their frames are: a directory, an export or one file.
        classes: The class set of the labels.
        out: The directory of the label set.
        dense: Label every pixel.
        threshold: Unless `dense`, pixels with a lower confidence are 255.
        reach: How many frames a label is propagated in each direction.
        joint: Write the nearest keyframe's image and label, warped by one flow, in place of each frame.
        flow, flow_weights: 'dis', 'raft' or 'raft-small', and a file with RAFT's weights.
        label_format: How `key_labels` encode classes; by default it is detected.
        overlay: Write `overlay.mp4`.
        overwrite: Replace the label set in `out`. Files that the user wrote or edited are never replaced.

    Returns:
        The frame count, and the pixels kept of each class.
    """
    init_distributed()
    check_count(1, reach=reach)
    class_set = load_classes(classes)
    label_set = LabelSet(out)
    label_set.check_no_path_overlap(frames, key_labels)
    clips, keyframe_labels = find_labelled_clips(
        Path(frames), Path(key_labels), class_set, label_format, exclude=label_set.list_entry_paths()
    )
    records = [record for keyframes in keyframe_labels for record in keyframes.values()]
    if not records:
        raise InputError(f"`key_labels` is {key_labels}, which has no annotated frame of {frames}.")
    options = {
        "command": "propagate",
        "reach": reach,
        "joint": joint,
        "flow": flow,
        "label format": records[0].signature,
        "key frames": compute_repr_hash([sorted(keyframes) for keyframes in keyframe_labels]),
    }
    source_files = [*dict.fromkeys(record.path for record in records), *list_flow_weight_files(flow_weights)]
    job = LabellingJob(clips, class_set, options, source_files, 0.0 if dense else threshold, keep=0.0)
    check_label_distribution(count_keyframe_pixels(clips, keyframe_labels, len(class_set)), str(key_labels))
    flow_estimator = load_flow_estimator(flow, flow_weights, get_default_device())
    propagator = LabelPropagator(clips, keyframe_labels, flow_estimator, reach, joint)
    return write_label_set(label_set, job, propagator.label_clip, overlay, overwrite)
