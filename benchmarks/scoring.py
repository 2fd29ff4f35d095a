"""Time from a head's logits to scores at 2048x1024, against MMSegmentation's post-processing and `IoUMetric`.

    python -m benchmarks.scoring [--device cuda]

The logits have stride 4 relative to the network's input, which is the frame at full or half size. Both sides
get the same logits and the label in host memory, and end with the frame's pixel counts on the host. Both run
in one process, so the baseline also has dalab's transparent huge pages.
"""

import numpy as np
import torch
import torch.nn.functional as F
from mmengine.structures import PixelData
from mmseg.evaluation import IoUMetric
from mmseg.structures import SegDataSample

from benchmarks.common import (
    Row,
    create_argument_parser,
    describe_hardware,
    measure_seconds_per_call,
    print_table,
)
from benchmarks.inputs import render_street_frame
from dalab.evaluation import compute_scores
from dalab.io.classes import CITYSCAPES
from dalab.models import build_segmentor
from dalab.ops.confusion import compute_confusion_matrix
from dalab.ops.upsampled import compute_upsampled_argmax

FRAME_SHAPE = (1024, 2048)  # height, width
LOGIT_STRIDE = 4
ROUND_COUNT = 7
# Only the post-processing of this model runs.
MODEL_CONFIG = {
    "type": "EncoderDecoder",
    "backbone": {"type": "ResNet", "depth": 18},
    "decode_head": {"type": "FCNHead", "in_channels": 512, "channels": 8},
}


def generate_logits(label: torch.Tensor, input_shape: tuple[int, int]) -> torch.Tensor:
    """Return noisy (1, 19, h, w) logits of an (H, W) `label`, at stride 4 of `input_shape`."""
    one_hot = F.one_hot(label.long(), len(CITYSCAPES)).permute(2, 0, 1)[None].float()
    height, width = input_shape
    logits = 4 * F.adaptive_avg_pool2d(one_hot, (height // LOGIT_STRIDE, width // LOGIT_STRIDE)).contiguous()
    return logits + torch.randn(logits.shape, generator=torch.Generator().manual_seed(0))


@torch.no_grad()
def measure_scoring(device: str, input_shape: tuple[int, int]) -> Row:
    """Check that both sides give the same mIoU, and time them for a network input of (height, width)."""
    label = torch.from_numpy(render_street_frame(0, FRAME_SHAPE[::-1])[1])
    int64_label = label.long()[None]  # as MMSegmentation's loader returns it
    logits = generate_logits(label, input_shape).to(device)
    model = build_segmentor(MODEL_CONFIG, len(CITYSCAPES))
    metric = IoUMetric()
    metric.dataset_meta = {"classes": CITYSCAPES.names}
    resize_shapes = [FRAME_SHAPE] if input_shape == FRAME_SHAPE else [input_shape, FRAME_SHAPE]

    def score_with_upstream() -> tuple[torch.Tensor, ...]:
        sample = SegDataSample(metainfo={"ori_shape": FRAME_SHAPE, "img_shape": input_shape})
        sample.gt_sem_seg = PixelData(data=int64_label.to(device))
        resized_logits = model.decode_head.predict_by_feat(logits, [sample.metainfo])
        [sample] = model.postprocess_result(resized_logits, [sample])
        metric.process({}, [sample.to_dict()])
        return metric.results.pop()

    def score_with_dalab() -> np.ndarray:
        prediction = compute_upsampled_argmax(logits, *resize_shapes)[0]
        return compute_confusion_matrix(label.to(device), prediction, len(CITYSCAPES))

    intersection, union, _, _ = score_with_upstream()
    upstream_miou = 100 * (intersection / union).nanmean()
    dalab_miou = compute_scores(score_with_dalab(), CITYSCAPES)["mIoU"]
    assert abs(upstream_miou - dalab_miou) < 0.01, f"mIoU is {dalab_miou}, but {upstream_miou} upstream."

    calls_per_round = 20 if device == "cuda" else 1
    upstream_seconds = measure_seconds_per_call(score_with_upstream, ROUND_COUNT, calls_per_round)
    dalab_seconds = measure_seconds_per_call(score_with_dalab, ROUND_COUNT, calls_per_round)
    height, width = input_shape
    return [
        f"{width}x{height}",
        f"{1000 * upstream_seconds:.2f}",
        f"{1000 * dalab_seconds:.2f}",
        f"{upstream_seconds / dalab_seconds:.1f}x",
    ]


def run_benchmark(device: str) -> None:
    """Print the table for `device`."""
    rows = [measure_scoring(device, input_shape) for input_shape in (FRAME_SHAPE, (512, 1024))]
    title = f"ms from logits to scores at 2048x1024; {describe_hardware(device)}"
    print_table(title, ["network input", "upstream", "dalab", "speedup"], rows)


def main() -> None:
    parser = create_argument_parser(__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    run_benchmark(parser.parse_args().device)


if __name__ == "__main__":
    main()
