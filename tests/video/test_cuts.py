import pytest

from dalab.video.cuts import CutDetector
from tests.utils.clips import render_drive


@pytest.mark.parametrize("look", ["simulated", "dusk"])
def test_detector_reports_cuts_but_not_motion(look):
    detector = CutDetector()
    images = [image for seed in range(4) for image in render_drive(seed, 5, look)[0]]
    assert [i for i, image in enumerate(images) if detector(image, image.shape)] == [0, 5, 10, 15]
