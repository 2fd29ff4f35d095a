"""Datasets of labelled keyframes with their unlabelled context frames."""

from tests.utils.clips import render_drive, write_frames


def write_keyframe_dataset(directory):
    """Write the clips `a` and `b`, and return the dataset options of every fourth frame and of all frames."""
    for name, seed in (("a", 0), ("b", 5)):
        images, labels = render_drive(seed)
        write_frames(directory / "all" / name, images)
        write_frames(directory / "images" / name, images, 4)
        write_frames(directory / "labels" / name, labels, 4)
    keyframe_options = dict(images=str(directory / "images"), labels=str(directory / "labels"))
    return keyframe_options, dict(images=str(directory / "all"))
