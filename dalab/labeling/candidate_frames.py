"""Encoding the candidate frames of a selection, and copying the selected ones."""

import shutil
from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import torch

from ..inference.loading import load_encoder
from ..inference.model import Model
from ..io.clips import Clip, sample_frames_evenly
from ..io.images import rescale_image
from ..io.output_directory import OutputDirectory
from ..io.schemas.outputs import OutputRecord
from ..models.backbones.foundation import describe_encoder
from ..ops.probabilities import compute_self_information, pool_to_grid
from ..utils.concurrency import prefetch_items
from ..utils.console import create_progress_bar

MAX_CANDIDATE_COUNT = 1000
SELECTION_LIST_NAME = "selected.txt"


class Candidate(NamedTuple):
    """A frame, with its (N, D) encoder tokens and their (N,) weights."""

    clip: Clip
    frame_index: int
    tokens: torch.Tensor
    weights: np.ndarray


class CandidateEncoder:
    """Encodes frames with a pretrained vision transformer.

    Args:
        encoder: The encoder's hub name or directory.
        cell_size: The side of a token, in pixels.
        compute_scale: Returns the sides to rescale a frame of a given (height, width) to.
    """

    def __init__(
        self, encoder: str, cell_size: int, compute_scale: Callable[[tuple[int, int]], Sequence[int]]
    ) -> None:
        encoder_options, normalization = describe_encoder(encoder)
        self.compute_scale = compute_scale
        self.predictor = load_encoder(
            {
                "type": "EncoderDecoder",
                "data_preprocessor": {"type": "SegDataPreProcessor", "bgr_to_rgb": True, **normalization},
                "backbone": {"type": "FoundationEncoder", **encoder_options, "cell": cell_size},
            }
        )

    def encode_clips(self, clips: Sequence[Clip], model: Model | None, errors: list[str]) -> list[Candidate]:
        """Encode up to `MAX_CANDIDATE_COUNT` evenly spaced frames. `model`'s entropy weights the tokens."""
        candidates = []
        with create_progress_bar(bool(clips)) as progress_bar:
            frames = prefetch_items(sample_frames_evenly(clips, MAX_CANDIDATE_COUNT, errors))
            for clip, frame in progress_bar.track(frames, description="Encoding"):
                height, width = frame.image.shape[:2]
                tokens = self.predictor.compute_tokens(
                    rescale_image(frame.image, self.compute_scale((height, width)))
                )
                weights = torch.ones(tokens.shape[:2])
                if model:
                    logits = model.predictor.predict_logits(rescale_image(frame.image, model.scale))
                    entropy = compute_self_information(logits).sum(1)
                    weights = 0.25 + 3 * pool_to_grid(entropy, tokens.shape)[0, 0].cpu()
                candidates.append(
                    Candidate(clip, frame.index, tokens.flatten(0, 1), weights.flatten().numpy())
                )
        return candidates


def list_nested_selections(source: Path) -> list[Path]:
    """Return the image directories of earlier selections below `source`, which hold copies of its frames."""
    list_paths = source.glob(f"*/**/{SELECTION_LIST_NAME}")
    return [path.with_name("images") for path in list_paths]


def write_selection(output: OutputDirectory, selection: Sequence[Candidate]) -> list[Path]:
    """Write the frames to `images/` and their names to `selected.txt`, and return the frames' paths.

    Image files are copied unchanged. Each video is decoded once, and its frames are written as PNG.
    """
    output.begin_staging(OutputRecord(command="select"))
    file_names = {}
    for clip in {id(candidate.clip): candidate.clip for candidate in selection}.values():
        indices = {candidate.frame_index for candidate in selection if candidate.clip is clip}
        for frame in islice(clip.decode_frames([], is_selected=indices.__contains__), len(indices)):
            file_name = frame.name + (".png" if clip.video else frame.file.suffix)
            file_names[id(clip), frame.index] = file_name
            with output.write_file(f"images/{file_name}", staged=True) as path:
                if clip.video:
                    cv2.imencode(".png", frame.image[..., ::-1])[1].tofile(path)
                else:
                    shutil.copyfile(frame.file, path)
    ordered_names = [file_names[id(candidate.clip), candidate.frame_index] for candidate in selection]
    with output.write_file(SELECTION_LIST_NAME, staged=True) as path:
        path.write_text("".join(f"{name}\n" for name in ordered_names), "utf-8", "surrogateescape")
    output.commit()
    return [output.path / "images" / name for name in ordered_names]
