"""Loading the depth map that an RGB-D model takes with each frame."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..io.clips import Clip, DecodedFrame
from ..io.depth import DepthDirectory
from ..io.depth_packing import pack_depth
from ..io.frame_names import get_frame_name
from ..io.images import rescale_image
from ..utils.errors import InputError, map_collecting_errors


class DepthInput:
    """Pairs input frames with depth files, and loads them.

    Args:
        takes_depth: Whether the model is an RGB-D model.
        hha: Whether the model also takes the HHA encoding.
        depth: A directory or file of depth maps, False to run an RGB-D model without depth, or None for
            an RGB model.
        depth_format: The encoding of the depth files, unless they declare it.
    """

    def __init__(
        self, takes_depth: bool, hha: bool, depth: str | Path | bool | None, depth_format: str | None
    ) -> None:
        if takes_depth and depth in (None, True):
            raise InputError(
                "The model takes depth. Give `depth`, or run it `without_depth` (depth=False in Python)."
            )
        if depth and not takes_depth:
            raise InputError(f"The model takes no depth, but `depth` is {depth}. Omit it.")
        self.directory = DepthDirectory(str(depth), depth_format) if depth else None
        self.is_single_file = bool(depth) and Path(str(depth)).expanduser().is_file()
        self.hha = hha
        self.files: dict[str, Path] = {}  # by frame name

    def list_files(self) -> list[Path]:
        """Return the depth files, which the search for input images must skip."""
        return list(self.directory.files.values()) if self.directory else []

    def pair_frames(self, clips: Sequence[Clip]) -> None:
        """Find the depth file of every frame of `clips`, so that a missing one fails before inference."""
        directory = self.directory
        if directory is None:
            return

        def find_depth_file(frame_source: tuple[str, Path, int | None]) -> Path:
            name, source_path, frame_index = frame_source
            return directory.find_file(get_frame_name(f"{name}.png"), source_path, frame_index)

        frame_sources = [frame_source for clip in clips for frame_source in clip.list_frame_locations()]
        if len(frame_sources) == 1 and self.is_single_file:  # one image and one file pair under any names
            paths = self.list_files()
        else:
            paths = map_collecting_errors(find_depth_file, frame_sources)
        frame_names = [name for name, _, _ in frame_sources]
        self.files = dict(zip(frame_names, paths, strict=True))

    def __call__(self, frame: DecodedFrame, scale: Sequence[int] | None) -> np.ndarray | None:
        """Return the packed depth of `frame`, rescaled to fit `scale`, or None if no depth was given."""
        if self.directory is None:
            return None
        inverse_depth = frame.read_map(self.directory.read, self.files[frame.name])
        return pack_depth(rescale_image(inverse_depth, scale), self.hha)
