"""Draw the README's image: three frames of a video, above overlays of a model's predictions.

python -m benchmarks.picture RUN highway.mp4 docs/highway.jpg
"""

from pathlib import Path

import numpy as np
from PIL import Image

import dalab
from benchmarks.common import create_argument_parser
from dalab.io.clips import find_clips, sample_frames_evenly
from dalab.io.images import rescale_image
from dalab.visualization.overlay import draw_overlay

FRAME_COUNT = 3
TILE_SCALE = (400, 400)


def main() -> None:
    parser = create_argument_parser(__doc__)
    parser.add_argument("model", help="A run directory or an ONNX file.")
    parser.add_argument("video", type=Path)
    parser.add_argument("output_file", type=Path)
    arguments = parser.parse_args()
    model = dalab.load(arguments.model)
    columns = []
    for _, frame in sample_frames_evenly(find_clips(arguments.video), FRAME_COUNT, []):
        prediction = model.predictor(rescale_image(frame.image, model.scale), frame.image.shape[:2])
        overlay = draw_overlay(frame.image, prediction.cpu().numpy(), model.classes)
        columns.append(np.vstack([rescale_image(image, TILE_SCALE) for image in (frame.image, overlay)]))
    Image.fromarray(np.hstack(columns)).save(arguments.output_file, quality=85)


if __name__ == "__main__":
    main()
