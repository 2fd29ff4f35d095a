"""The overlay video."""

import av
import numpy as np
import pytest

from dalab.io.classes import CAMVID
from dalab.visualization.overlay import MAX_VIDEO_SIDE, draw_overlay, write_overlay_video


@pytest.mark.parametrize("size", [(1, 32766), (32766, 1), (17, 32767), (33, 47)])
def test_video_encodes_any_frame_size(size, tmp_path):
    image = draw_overlay(np.zeros((*size, 3), np.uint8), np.zeros(size, np.uint8), CAMVID)
    write_overlay_video(tmp_path / "overlay.mp4", [image, image], [None, None])
    with av.open(str(tmp_path / "overlay.mp4")) as container:
        frames = list(container.decode(video=0))
    assert len(frames) == 2
    assert max(frames[0].width, frames[0].height) == min(MAX_VIDEO_SIDE, max(size) + max(size) % 2)
