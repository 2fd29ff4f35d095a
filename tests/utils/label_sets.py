"""Inputs and readers for tests of commands that write output directories."""

import json
import shutil

from dalab.io.output_directory import STATE_DIRECTORY_NAME, list_file_names
from tests.utils.clips import render_drive, write_frames, write_video

FRAME_COUNT = 13


def write_keyframe_clip(directory):
    """Write a video of `FRAME_COUNT` frames with a label for every sixth, and return both paths."""
    images, labels = render_drive(frame_count=FRAME_COUNT)
    write_frames(directory / "keys/c", labels, 6)
    return write_video(directory / "c.mp4", images), directory / "keys"


def write_small_frames(directory, frame_count=3):
    """Write 64x48 frames and the first one's label, and return both directories."""
    images, labels = render_drive(frame_count=frame_count, size=(64, 48))
    return write_frames(directory / "frames", images), write_frames(directory / "keys", labels[:1])


def read_frame_list_column(label_set, key):
    return [json.loads(line)[key] for line in (label_set / "frames.jsonl").read_text().splitlines()]


def read_output_files(directory):
    """Return the content of each file by name, without records and videos."""
    names = list_file_names(directory, directory)
    return {
        name: (directory / name).read_bytes()
        for name in names
        if not name.startswith(STATE_DIRECTORY_NAME) and not name.endswith(".mp4")
    }


def remove_records(directory):
    """Leave the output as version 0.1.0 would have, without a record of its files."""
    shutil.rmtree(directory / STATE_DIRECTORY_NAME)


def copy_with_other_weights(run_directory, destination):
    """Copy a run, and change one bit of its weights but neither their size nor their modification time."""
    shutil.copytree(run_directory, destination)
    path = destination / "model.safetensors"
    content = bytearray(path.read_bytes())
    content[-4] ^= 1
    path.write_bytes(content)
    shutil.copystat(run_directory / path.name, path)
    return destination
