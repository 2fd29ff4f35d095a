"""`dalab consistency`."""

import numpy as np
import pytest

import dalab
from dalab import InputError
from tests.utils.clips import CLASSES, render_drive, write_frames

pytestmark = pytest.mark.slow


def test_flicker_lowers_temporal_consistency(tmp_path):
    images, labels = (a + b for a, b in zip(render_drive(0, 4), render_drive(5, 4), strict=True))
    frames = write_frames(tmp_path / "frames", images)
    constant = [np.full_like(labels[0], index // 4) for index in range(8)]  # changes only at the cut
    flicker = [np.roll(label, 12 * (index % 2), 1) for index, label in enumerate(labels)]
    scores = [
        dalab.consistency(write_frames(tmp_path / str(i), arrays), frames, CLASSES).domains["frames"]["TC"]
        for i, arrays in enumerate((constant, labels, flicker))
    ]
    assert scores[0] == 100 and scores[1] > 70 and scores[2] < scores[1] - 20
    (tmp_path / "0/000003.png").unlink()
    with pytest.raises(InputError, match="'000003' has no label"):
        dalab.consistency(tmp_path / "0", frames, CLASSES)
    assert (
        dalab.score(tmp_path / "1", tmp_path / "1", CLASSES, boundary=True).domains["1"]["boundaryF"] == 100
    )
