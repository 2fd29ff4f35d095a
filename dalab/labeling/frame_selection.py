"""Active learning: choosing the frames that together cover the most visual words."""

import warnings

import numpy as np
import torch
from scipy.cluster.vq import kmeans2, vq

PCA_DIMENSION_COUNT = 64
VISUAL_WORD_COUNT = 64
CLUSTERED_TOKEN_COUNT = 30_000


def count_visual_words(tokens: list[torch.Tensor], weights: list[np.ndarray]) -> np.ndarray:
    """Cluster the tokens of all frames, and return each frame's weighted histogram over the clusters.

    Args:
        tokens: (N, D) encoder features for each frame.
        weights: (N,) token weights for each frame.

    Returns:
        (frames, VISUAL_WORD_COUNT) counts.
    """
    generator = np.random.default_rng(0)
    tokens_per_frame = -(-CLUSTERED_TOKEN_COUNT // len(tokens))
    sample = torch.cat(
        [frame[generator.permutation(len(frame))[:tokens_per_frame]] for frame in tokens]
    ).float()
    mean = sample.mean(0)
    principal_axes = torch.linalg.eigh((sample - mean).T @ (sample - mean))[1][:, -PCA_DIMENSION_COUNT:]

    def project_tokens(values: torch.Tensor) -> np.ndarray:
        return torch.nn.functional.normalize((values.float() - mean) @ principal_axes).numpy()

    points = project_tokens(sample)
    # Farthest-point initialisation gives rare objects clusters of their own.
    seed_indices = [0]
    max_similarity = points @ points[0]
    while len(seed_indices) < VISUAL_WORD_COUNT:
        seed_indices.append(int(max_similarity.argmin()))
        max_similarity = np.maximum(max_similarity, points @ points[seed_indices[-1]])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # an empty cluster is merely a word that no frame has
        centroids = kmeans2(points, points[seed_indices], iter=6, minit="matrix")[0]
    histograms = []
    for frame_tokens, frame_weights in zip(tokens, weights, strict=True):
        word_indices = vq(project_tokens(frame_tokens), centroids)[0]
        histograms.append(np.bincount(word_indices, frame_weights, len(centroids)))
    return np.stack(histograms)


def choose_frames(
    word_counts: np.ndarray, frame_count: int, labelled_counts: np.ndarray | float = 0.0
) -> list[int]:
    """Greedily maximise the sum over visual words of log(1 + count), and return the chosen frame indices.

    The first examples of a word add most, so a frame that resembles the chosen ones adds little. An exact
    duplicate is chosen last, even if the model is most uncertain of it.

    Args:
        word_counts: (frames, words) histograms.
        frame_count: How many frames to choose.
        labelled_counts: (words,) counts in the frames that are already labelled.
    """
    chosen_indices: list[int] = []
    covered_counts = labelled_counts
    duplicate_mask = np.zeros(len(word_counts), bool)
    for _ in range(frame_count):
        scores = np.log1p(covered_counts + word_counts).sum(1)
        scores[duplicate_mask] = -1  # below every other frame's score
        scores[chosen_indices] = -np.inf
        chosen_indices.append(int(scores.argmax()))
        covered_counts = covered_counts + word_counts[chosen_indices[-1]]
        duplicate_mask |= (word_counts == word_counts[chosen_indices[-1]]).all(1)
    return chosen_indices
