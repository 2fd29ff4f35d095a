"""Dividing the frames of clips between processes."""

from pathlib import Path

import numpy as np

from dalab.io.clips import Clip, compute_shard_ranges


def test_shards_are_balanced_and_cover_every_frame_once():
    generator = np.random.default_rng(0)
    for _ in range(200):
        lengths = generator.integers(1, 9, generator.integers(1, 5)).tolist()
        shard_count = int(generator.integers(1, 7))
        clips = [Clip({str(index): Path(f"{index}.png") for index in range(length)}) for length in lengths]
        shards = [compute_shard_ranges(clips, index, shard_count) for index in range(shard_count)]
        for clip_index, length in enumerate(lengths):
            for frame_index in range(length + 3):  # a video may have more frames than its header states
                assert sum(frame_index in ranges[clip_index] for ranges in shards) == 1
        sizes = [
            sum(
                len(range(length)[span.start : span.stop])
                for length, span in zip(lengths, ranges, strict=True)
            )
            for ranges in shards
        ]
        assert max(sizes) - min(sizes) <= 1
