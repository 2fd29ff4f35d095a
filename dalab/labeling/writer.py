"""Filling a label set, so that an interrupted job continues where it stopped.

The first pass gives every pixel a label and a confidence. Thresholds depend on all frames, so a second
pass sets the low-confidence pixels to ignore. Repeating either pass is harmless.
"""

import warnings
from collections import deque

import cv2
import numpy as np
from mmengine.dist import get_rank, get_world_size

from ..io.images import read_image
from ..io.label_set import OVERLAY_NAME, LabelSet
from ..io.output_directory import FileStatus
from ..io.schemas.json_lines import read_json_lines
from ..io.schemas.label_set import (
    FRAME_LIST_NAME,
    MANIFEST_NAME,
    FrameEntry,
    LabelSetManifest,
    read_label_set_manifest,
)
from ..ops import IGNORE_INDEX
from ..utils.concurrency import map_in_threads
from ..utils.console import create_progress_bar
from ..utils.distributed import all_gather_object
from ..utils.errors import InputError
from ..utils.files import reject_symlinks, write_atomically
from ..utils.main_process import call_in_main_process
from ..visualization.overlay import draw_overlay, write_overlay_video
from .job import LabellingJob
from .shards import ClipLabeller, FrameFiles, Shard
from .thresholds import choose_thresholds, compute_coverage, create_empty_counts


class LabelSetWriter:
    """Runs both passes of `job` in a label set that is empty or belongs to it. The caller holds the lock.

    Args:
        overlay: Write `overlay.mp4`.
    """

    def __init__(self, label_set: LabelSet, job: LabellingJob, overlay: bool) -> None:
        self.label_set = label_set
        self.output = label_set.output
        self.job = job
        self.overlay = overlay
        self.frame_files = FrameFiles(label_set, job.classes)

    def write_frames(self, label_clip: ClipLabeller) -> LabelSetManifest:
        """Complete the set, and return its manifest. Every process of a distributed job calls this.

        The processes divide the first pass, and the main process does the rest.
        """
        manifest = call_in_main_process(self._begin)
        if manifest.coverage is None:
            counts = create_empty_counts()
            for shard in self._list_shards(manifest)[get_rank() :: get_world_size()]:
                counts += shard.label_frames(self.job.clips, label_clip)
            total_counts = np.sum(all_gather_object(counts), 0)
            call_in_main_process(lambda: self._merge_shards(manifest, total_counts))
        return call_in_main_process(lambda: self._finish(manifest))

    def _list_shards(self, manifest: LabelSetManifest) -> list[Shard]:
        return [Shard(self.frame_files, index, manifest.shard_count) for index in range(manifest.shard_count)]

    def _list_state_names(self, manifest: LabelSetManifest) -> set[str]:
        return {
            FRAME_LIST_NAME,
            *(name for shard in self._list_shards(manifest) for name in shard.state_names),
        }

    def _begin(self) -> LabelSetManifest:
        """Return the job's manifest. It fixes the shard count, so that any number of processes can resume."""
        stored_manifest = read_label_set_manifest(self.label_set.path)
        if stored_manifest and stored_manifest.complete:
            missing_path = self.label_set.find_missing_file()
            if missing_path:
                raise InputError(
                    f"{missing_path} is missing from the finished set. Redo it with `overwrite`."
                )
            return stored_manifest
        manifest = stored_manifest or self.job.build_manifest(get_world_size())
        state_names = self._list_state_names(manifest)
        reject_symlinks(self.output.resolve_name(name) for name in (*state_names, MANIFEST_NAME))
        if stored_manifest:
            self._register_stored_files(manifest)
        self.output.begin(self.job.build_record())
        self.output.register_files(sorted(state_names))
        manifest.job = self.job.settings
        self.label_set.write_manifest(manifest)
        return manifest

    def _register_stored_files(self, manifest: LabelSetManifest) -> None:
        """Record the manifest, whose content is kept, and the finished frames of a set without a record."""
        names = [MANIFEST_NAME]
        if self.output.read_record() is None:
            for shard in self._list_shards(manifest):
                if shard.frame_list.path.exists():
                    for entry in read_json_lines(shard.frame_list.path, FrameEntry, skip_truncated=True):
                        names += self.label_set.list_frame_files(entry)
        self.output.register_files([name for name in names if self.output.resolve_name(name).is_file()], True)

    def _merge_shards(self, manifest: LabelSetManifest, counts: np.ndarray) -> None:
        self.output.reload()
        shards = self._list_shards(manifest)
        with write_atomically(self.label_set.frame_list.path, durable=True) as path, path.open("wb") as file:
            file.writelines(shard.frame_list.path.read_bytes() for shard in shards)
        errors = [*manifest.errors, *(error for shard in shards for error in shard.read_errors())]
        manifest.errors = list(dict.fromkeys(errors))
        thresholds = choose_thresholds(counts, self.job.threshold, self.job.keep)
        manifest.coverage = compute_coverage(counts, thresholds, self.job.classes)
        self.label_set.write_manifest(manifest)

    def _finish(self, manifest: LabelSetManifest) -> LabelSetManifest:
        if not manifest.complete:
            assert manifest.coverage is not None
            self.output.remove_files(self._list_state_names(manifest) - {FRAME_LIST_NAME})
            thresholds = [class_coverage.threshold_level for class_coverage in manifest.coverage.values()]
            manifest.frame_count = self._run_second_pass(thresholds)
            manifest.complete = True
            self.output.register_files([FRAME_LIST_NAME], hashed=True)
            self.label_set.write_manifest(manifest)
        elif self.overlay and not (self.label_set.path / OVERLAY_NAME).exists():
            self.output.begin(self.job.build_record())
            self._run_second_pass(thresholds=[])
        if not manifest.frame_count:
            self.output.clear()
        return manifest

    def _run_second_pass(self, thresholds: list[int]) -> int:
        """Ignore the pixels below their class's threshold, draw the overlay, and return the frame count."""
        threshold_table = np.zeros(256, np.uint8)
        threshold_table[: len(thresholds)] = thresholds[:256]

        def finish_frame(entry: FrameEntry) -> np.ndarray:
            """Return the frame's overlay, or its label if there is no overlay video."""
            image_name, label_name, _ = self.label_set.get_file_names(entry.name)
            label, confidence = self.frame_files.read_maps(entry)
            if any(thresholds) and self.output.get_status(label_name) is not FileStatus.EDITED:
                label = np.where(confidence < cv2.LUT(label, threshold_table), np.uint8(IGNORE_INDEX), label)
                self.frame_files.save_label(entry.name, label)
            if not self.overlay:
                return label
            return draw_overlay(read_image(self.label_set.path / image_name), label, self.job.classes)

        timestamps = [entry.seconds for entry in self.label_set.frame_list if entry.is_labelled]
        frame_count = sum(1 for _ in self.label_set.frame_list)
        if timestamps and (self.overlay or any(thresholds)):
            with create_progress_bar() as progress_bar:
                entries = (entry for entry in self.label_set.frame_list if entry.is_labelled)
                results = map_in_threads(finish_frame, entries)
                images = progress_bar.track(results, len(timestamps), description="Finishing")
                if self.overlay:
                    with self.output.write_file(OVERLAY_NAME) as path:
                        write_overlay_video(path, images, timestamps)
                else:
                    deque(images, maxlen=0)
        if frame_count > len(timestamps):
            warnings.warn(
                f"No keyframe reaches {frame_count - len(timestamps)} frames: each is farther than `reach`, "
                "or in another scene. Their labels are all 255, and their images are omitted.",
                stacklevel=2,
            )
        return frame_count
