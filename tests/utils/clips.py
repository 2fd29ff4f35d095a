"""Generated drives, as frame directories and video files."""

from fractions import Fraction
from functools import cache

import numpy as np
from PIL import Image

from dalab.datasets import scenes
from tests.utils.datasets import save_image

CLASSES = list(scenes.CLASSES)


@cache
def render_drive(seed=0, frame_count=9, look="simulated", size=(160, 96)):
    """Return the images and the labels of consecutive frames."""
    frames = [scenes.render(seed, look, size, frame) for frame in range(frame_count)]
    return [frame.image for frame in frames], [frame.label for frame in frames]


def write_frames(directory, arrays, stride=1):
    for index in range(0, len(arrays), stride):
        save_image(directory / f"{index:06d}.png", arrays[index])
    return directory


def write_video(
    path, images, times=None, rotation=0, mirror=False, codec="libx264", x264="", **container_options
):
    """Encode `images` with B-frames and a GOP size of 5. `times` are timestamps in milliseconds."""
    import av  # here, so that tests which need no video run without it

    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w", container_options=container_options) as container:
        options = {
            "libx264": {"crf": "10", "x264-params": "b-adapt=0:scenecut=0:" + x264},
            "mpeg4": {"qmax": "2"},
        }.get(codec, {})
        stream = container.add_stream(codec, rate=25, options={"bf": "2", "g": "5", **options})
        stream.codec_context.height, stream.codec_context.width = images[0].shape[:2]
        if times:
            stream.codec_context.time_base = Fraction(1, 1000)
        if rotation or mirror:
            stream.set_display_rotation(rotation, hflip=mirror)
        for index, image in enumerate(images):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image), format="rgb24")
            if times:
                frame.pts, frame.time_base = times[index], Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def read_all_images(directory):
    return np.stack([np.asarray(Image.open(path)) for path in sorted(directory.rglob("*.png"))])
