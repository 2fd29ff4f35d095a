"""Listing the frames and labels of a public dataset or of a user's directories."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..io.class_loading import load_label_format_file
from ..io.classes import ClassSet
from ..io.file_listing import SkippedItems
from ..io.frame_index import FrameIndex, FrameRecord
from ..io.label_discovery import open_label_source
from ..io.label_formats import LabelFormatSource
from ..io.label_sources import ClassRenames, LabelSource
from ..io.mask_source import MaskSource
from ..io.pairing import pair_frames
from .layouts import Layout


@dataclass(frozen=True)
class LabelOptions:
    """The options of `RoadScenes` that map stored labels to class indices."""

    classes: ClassSet
    label_format: LabelFormatSource
    rename: ClassRenames | None


@dataclass
class DatasetListing:
    """All frames of a dataset, before any selection.

    Attributes:
        frames: The frames by name. In a labelled dataset, one without a `label` is an error if selected.
        unusable_names: Frames that are left out: known defects, or frames that are not labelled yet.
        source: The labels, unless the dataset is unlabelled.
        pairing_rule: How frames and labels were paired.
        unmatched_label_errors: A message for each label without a frame, which only `dalab check` reports.
        errors: A message for each file that cannot be listed.
    """

    frames: dict[str, FrameRecord]
    unusable_names: Collection[str] = ()
    source: LabelSource | None = None
    pairing_rule: str = ""
    skipped: SkippedItems = field(default_factory=SkippedItems)
    unmatched_label_errors: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)


def list_public_dataset(
    layout: Layout, root: Path, split: str, options: LabelOptions | None
) -> DatasetListing:
    """List one split of a dataset in its official layout. Without `options`, no label is looked for."""
    frames = {name: FrameRecord(name, path) for name, path in layout.find_images(root, split).items()}
    listing = DatasetListing(frames, layout.defects)
    if options is None:
        return listing
    label_files = layout.find_labels(root, split)
    listing.source = MaskSource(root, "mask files", label_files, default_format=layout.label_format)
    records = listing.source.build_records(
        options.classes, load_label_format_file(options.label_format), options.rename
    )
    pairing = pair_frames({name: name for name in frames}, records, root)
    listing.pairing_rule = pairing.rule
    for name, label_name in pairing.label_names.items():
        frames[name] = replace(frames[name], label=records[label_name])
    return listing


def list_unlabelled_frames(images: Path) -> DatasetListing:
    """List the images and all video frames of a file or directory."""
    index = FrameIndex.scan(images)
    frames = {name: FrameRecord(name, index.images[key]) for name, key in index.get_image_keys().items()}
    listing = DatasetListing(frames, skipped=index.skipped)
    frames.update({frame.name: frame for frame in index.list_video_frames(index.videos, listing.errors)})
    return listing


def list_labelled_frames(images: Path, labels: Path, options: LabelOptions) -> DatasetListing:
    """List the images of a file or directory with their labels, and the video frames that have a label."""
    source = open_label_source(labels, images)
    index = FrameIndex.scan(images, source.list_paths(images))
    matches = index.match_labels(source)
    records = source.build_records(
        options.classes, load_label_format_file(options.label_format), options.rename
    )
    listing = DatasetListing({}, (), source, matches.rule, index.skipped, errors=list(source.errors))

    unlabelled: dict[str, Path] = {}
    for name, key in index.get_image_keys().items():
        label_name = matches.by_image.get(key, "")
        listing.frames[name] = FrameRecord(name, index.images[key], label=records.get(label_name))
        if label_name in source.unannotated or (source.is_partial and not label_name):
            unlabelled[name] = index.images[key]
    listing.unusable_names = unlabelled.keys()
    listing.skipped.add(f"image(s) without annotations in {labels}", unlabelled.values())

    labelled_videos = {video_name for video_name, _ in matches.by_video_frame}
    other_videos = [path for name, path in index.videos.items() if name not in labelled_videos]
    listing.skipped.add("video(s) without labels", other_videos)
    video_labels = dict(matches.by_video_frame)
    for frame in index.list_video_frames(sorted(labelled_videos), listing.errors):
        assert frame.in_video
        label_name = video_labels.pop((frame.name.rpartition("/")[0], frame.in_video[1]), "")
        if label_name in records:
            listing.frames[frame.name] = replace(frame, label=records[label_name])
    listing.errors += [
        f"{source.describe(label_name)} labels a frame past the end of {index.videos[video_name]}."
        for (video_name, _), label_name in video_labels.items()
        if label_name in records
    ]
    listing.unmatched_label_errors = source.check_unmatched(matches.unmatched)
    return listing
