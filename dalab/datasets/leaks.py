"""Finding validation frames among the training frames."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from ..io.file_listing import abbreviate_list
from ..io.frame_index import FrameRecord
from ..io.thumbnails import have_equal_jpeg_settings, measure_difference
from ..utils.concurrency import map_in_threads
from ..utils.errors import raise_errors
from .road_scenes import RoadScenes
from .statistics import FrameStatistics

CANDIDATE_COUNT = 3
# Grey levels in any cell of the thumbnails, within which two frames are decoded and compared.
MAX_THUMBNAIL_DIFFERENCE = 20
# Of `measure_difference`. JPEG at quality 10 gives up to 8, and consecutive frames of a drive 15 or more.
MAX_COPY_DIFFERENCE = 9
# Compressing a JPEG again with its own settings changes almost nothing.
MAX_RECOMPRESSION_DIFFERENCE = 1
_ScannedFrame = tuple[RoadScenes, FrameRecord, FrameStatistics]


def _list_scanned_frames(datasets: Sequence[RoadScenes]) -> Iterator[_ScannedFrame]:
    for dataset in datasets:
        for index, statistics in dataset.scan().frames.items():
            yield dataset, dataset.frames[index], statistics


def check_no_leak(training: Mapping[str, RoadScenes], validation: Mapping[str, RoadScenes]) -> None:
    """Raise `InputError` if a label is both trained on and scored, also through a link or a copy.

    An unlabelled training frame may be scored, as in transductive adaptation.

    Args:
        training, validation: The datasets by their config keys, such as `streams.source`.
    """

    def list_identities(frame: FrameRecord, statistics: FrameStatistics) -> list[tuple[object, ...]]:
        assert frame.label
        content = (statistics.image_hash, statistics.label_hash)
        if frame.label.has_own_size:
            status = frame.label.path.stat()
            return [content, (status.st_dev, status.st_ino)]
        return [content]

    scored = {
        identity: (key, frame)
        for key, dataset in validation.items()
        for _, frame, statistics in _list_scanned_frames([dataset])
        for identity in list_identities(frame, statistics)
    }
    errors = []
    for key, dataset in training.items():
        for _, frame, statistics in _list_scanned_frames([dataset] if dataset.labelled and scored else []):
            identity = next(filter(scored.__contains__, list_identities(frame, statistics)), None)
            if identity:
                validation_key, validation_frame = scored[identity]
                assert frame.label and validation_frame.label
                errors.append(
                    f"{frame.label.title} is both in {key} and, as {validation_frame.label.title}, in "
                    f"{validation_key}. Remove the frame from one of them."
                )
    raise_errors(errors)


def find_similar_frames(
    training: Sequence[RoadScenes], validation: Sequence[RoadScenes]
) -> tuple[list[str], list[str]]:
    """Find validation images among the training images, even if resized or re-saved.

    Returns:
        An error for each copy, and a warning if other frames are nearly identical, as when a camera is still.
    """
    from scipy.spatial import KDTree

    trained = list(_list_scanned_frames(training)) if validation else []
    scored = list(_list_scanned_frames(validation))
    if not (trained and scored):
        return [], []

    def stack_thumbnails(frames: list[_ScannedFrame]) -> np.ndarray:
        return np.array([list(bytes.fromhex(statistics.thumbnail)) for *_, statistics in frames], float)

    trained_thumbnails = stack_thumbnails(trained)
    scored_thumbnails = stack_thumbnails(scored)
    neighbour_ranks = range(1, min(CANDIDATE_COUNT, len(trained)) + 1)
    _, neighbours = KDTree(trained_thumbnails).query(scored_thumbnails, list(neighbour_ranks), eps=0.5)
    by_hash = {statistics.image_hash: frame for _, frame, statistics in trained}

    def find_original(index: int) -> tuple[FrameRecord | None, bool]:
        """Return the training frame that a validation frame shows, if any, and whether it is a copy."""
        dataset, frame, statistics = scored[index]
        if statistics.image_hash in by_hash:
            return by_hash[statistics.image_hash], True
        differences = np.abs(trained_thumbnails[neighbours[index]] - scored_thumbnails[index]).max(1)
        candidates = [trained[i] for i in neighbours[index][differences <= MAX_THUMBNAIL_DIFFERENCE]]
        if not candidates:
            return None, False
        image = dataset.reader.read_image(frame)
        similar_frame = None
        for other_dataset, other_frame, _ in candidates:
            difference = measure_difference(image, other_dataset.reader.read_image(other_frame))
            if difference > MAX_COPY_DIFFERENCE:
                continue
            are_images = not (frame.in_video or other_frame.in_video)
            has_equal_settings = are_images and have_equal_jpeg_settings(frame.image, other_frame.image)
            if not has_equal_settings or difference <= MAX_RECOMPRESSION_DIFFERENCE:
                return other_frame, True
            similar_frame = other_frame
        return similar_frame, False

    errors = []
    similar_pairs = []
    originals = map_in_threads(find_original, range(len(scored)))
    for (_, frame, _), (original, is_copy) in zip(scored, originals, strict=True):
        if original and is_copy:
            errors.append(
                f"{frame.describe()} is for validation, but shows the same as {original.describe()}, which "
                "is for training. Remove one of them."
            )
        elif original:
            similar_pairs.append(f"{frame.describe()} (like {original.describe()})")
    warning = (
        f"{len(similar_pairs)} validation frame(s) are nearly identical to training frames, so the score "
        f"will be optimistic: {abbreviate_list(similar_pairs)}."
    )
    return errors, [warning] if similar_pairs else []
