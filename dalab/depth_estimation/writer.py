"""Writing estimated depth maps and their preview to an output directory."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
from mmengine.dist import get_world_size, is_main_process
from PIL import Image

from ..io.clips import Clip, DecodedFrame
from ..io.depth import FORMAT_METADATA_KEY, write_depth
from ..io.frame_output import FrameOutput
from ..io.images import rescale_image
from ..io.schemas.outputs import OutputRecord
from ..utils.concurrency import prefetch_items
from ..utils.console import create_progress_bar
from ..utils.distributed import all_gather_list
from ..utils.main_process import call_in_main_process
from ..visualization.grids import TILE_SIZE, colourise_depth, draw_image_grid

MAP_DIRECTORY_NAME = "depth"
PREVIEW_NAME = "depth.jpg"
PREVIEW_ROW_COUNT = 4


class DepthWriter:
    """Writes `out/depth` and `out/depth.jpg`. Every process of a distributed job calls each method."""

    def __init__(self, out: Path, source: Path) -> None:
        record = OutputRecord(command="depth", entries=(MAP_DIRECTORY_NAME, PREVIEW_NAME))
        self.output = FrameOutput(out, record, source)

    @contextmanager
    def open_output(self, clips: Sequence[Clip], overwrite: bool) -> Iterator[None]:
        """Lock the output, and raise `InputError` if the maps of `clips` must not be written to it."""
        with ExitStack() as lock_stack:

            def lock_and_begin() -> bool:
                lock_stack.enter_context(self.output.lock())
                self.output.adopt_legacy_files(lambda image: FORMAT_METADATA_KEY in image.info)
                self.output.begin(clips, overwrite)
                return self.output.is_staged

            self.output.is_staged = call_in_main_process(lock_and_begin)
            yield

    def write_maps(
        self, estimates: Iterator[tuple[DecodedFrame, np.ndarray]], frame_count: int | None, errors: list[str]
    ) -> tuple[list[Path], list[str]]:
        """Write this process's maps, and return the paths and the errors of all processes.

        Args:
            estimates: Frames with their (H, W) inverse depth.
            frame_count: The estimated number of frames of all processes.
            errors: The list that `estimates` adds its errors to.
        """
        shard_size = frame_count // get_world_size() if frame_count else None
        preview_interval = -(-(shard_size or 1) // PREVIEW_ROW_COUNT)
        paths: list[Path] = []
        preview_rows: list[dict[str, np.ndarray]] = []
        with create_progress_bar(is_main_process()) as progress_bar:
            results = progress_bar.track(
                prefetch_items(estimates), shard_size, description="Estimating depth"
            )
            for frame, inverse_depth in results:
                if len(paths) % preview_interval == 0 and len(preview_rows) < PREVIEW_ROW_COUNT:
                    depth_tile = colourise_depth(rescale_image(inverse_depth, TILE_SIZE))
                    preview_rows.append({"frame": rescale_image(frame.image, TILE_SIZE), "depth": depth_tile})
                with self.output.write_frame(frame.name) as path:
                    write_depth(path, inverse_depth)
                paths.append(self.output.get_frame_path(frame.name))
        paths = all_gather_list(paths)
        preview_rows = all_gather_list(preview_rows)[:: get_world_size()]
        all_errors = list(dict.fromkeys(all_gather_list(errors)))
        return paths, call_in_main_process(lambda: self._finish(preview_rows, all_errors))

    def _finish(self, preview_rows: list[dict[str, np.ndarray]], errors: list[str]) -> list[str]:
        if preview_rows:
            with self.output.directory.write_file(PREVIEW_NAME, self.output.is_staged) as path:
                Image.fromarray(draw_image_grid(preview_rows)).save(path)
        self.output.finish(errors)
        return errors
