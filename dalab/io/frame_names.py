"""Frame names: relative paths without a suffix, by which images, labels and depth maps are paired."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable

from .images import IMAGE_SUFFIXES, LABEL_SUFFIXES

# What the public datasets append to the name of an image or its label.
_DATASET_TAG = re.compile(
    r"_(leftImg8bit|rgb_anon|train_id|gt(Fine|Coarse)?_label(Train)?Ids)$", re.IGNORECASE
)
# Files that the public datasets keep beside their labels, and that are neither images nor labels.
_AUXILIARY_TAG = re.compile(
    r"_gt(Fine|Coarse)?_(color|instance(Train)?Ids|labelColor|invIds|invGray)$|_disparity$|label_viz$"
)
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+|[^\W\dA-Za-z_]+")
_FRAME_SUFFIXES = IMAGE_SUFFIXES | LABEL_SUFFIXES
_CITYSCAPES_NAME = re.compile(r"((?:.*/)?[a-z-]+_\d{6})_(\d{6})(_leftImg8bit)?")  # recording, frame number
MAX_SNIPPET_GAP = 10  # a larger jump in Cityscapes' frame numbers starts another snippet

# Words that mark a file or directory name as that of labels.
LABEL_WORDS = frozenset(
    "ann anno annot annots annotation annotations anns gt gts groundtruth lab label labels lbl "  # noqa: SIM905
    "mask masks seg segmentation segmentations segs semantic semseg".split()
)
_LABEL_WORD_PATTERN = re.compile("|".join(sorted(LABEL_WORDS)))
IMAGE_WORDS = frozenset(["camera", "frames", "image", "images", "img", "imgs", "photos", "rgb"])


def remove_dataset_tag(name: str) -> str:
    """Return `a/b` for both `a/b_leftImg8bit` and `a/b_gtFine_labelIds`."""
    return _DATASET_TAG.sub("", name)


def get_frame_name(path: str) -> str:
    """Return `path` without its image suffix and dataset tag."""
    stem, suffix = os.path.splitext(path)
    return remove_dataset_tag(stem if suffix.lower() in _FRAME_SUFFIXES else path)


def get_video_frame_name(video_name: str, index: int) -> str:
    return f"{video_name}/{index:06d}"


def is_auxiliary_name(name: str) -> bool:
    """Return whether `name` is that of an instance map, colour preview or disparity of a public dataset."""
    return bool(_AUXILIARY_TAG.search(name))


def normalize_frame_name(name: str) -> str:
    """Return the form in which names are compared, whatever their letter case and Unicode composition."""
    return unicodedata.normalize("NFC", name).casefold()


def split_words(text: str) -> tuple[str, ...]:
    """Split `text` into lower-case words and unpadded numbers: `imgLeft_007` gives `img`, `left`, `7`."""
    words = _WORD.findall(unicodedata.normalize("NFC", text))
    return tuple((word.lstrip("0") or "0") if word.isdigit() else word.casefold() for word in words)


def has_label_word(text: str) -> bool:
    """Return whether a file or directory name marks labels, as `train_masks` and `valannot` do."""
    if not _LABEL_WORD_PATTERN.search(text.lower()):  # spares splitting most names
        return False
    return any(word in LABEL_WORDS or word.endswith("annot") for word in split_words(text))


def parse_video_frame_name(
    name: str, video_names: dict[str, str], is_only_clip: bool
) -> tuple[str, int] | None:
    """Return the video name and frame index that a label name refers to, or None.

    `c/000007`, `c/frame_7`, `c/7_mask` and `c_7` are frame 7 of the video `c`.

    Args:
        video_names: Maps the normalised name of each video to its name.
        is_only_clip: The input is one video, so `frame_7` and `7` refer to it too.
    """
    match = re.fullmatch(r"(.*?)(\d+)([_. -][a-z]+)?", normalize_frame_name(name))
    if not match or (match[3] and not has_label_word(match[3])):
        return None
    prefix = match[1].rstrip("/_-. ")
    directory, _, leading_words = match[1].rpartition("/")
    leading_words = leading_words.removeprefix(directory.rpartition("/")[2])
    video_name = video_names.get(prefix)
    # With a second number, as in `c/7_v2`, either could be the frame index.
    if not re.search(r"\d", leading_words):
        video_name = video_names.get(directory, video_name)
    is_generic_prefix = prefix in ("", "frame") or prefix in IMAGE_WORDS or prefix in LABEL_WORDS
    if video_name is None and is_only_clip and is_generic_prefix:
        video_name = next(iter(video_names.values()), None)
    return None if video_name is None else (video_name, int(match[2]))


def _get_natural_sort_key(name: str) -> list[str | int]:
    """Sort `frame2` before `frame10`."""
    parts = re.split(r"(\d+)", name)
    return [int(part) if index % 2 else part.casefold() for index, part in enumerate(parts)]


def _is_same_snippet(previous_name: str, name: str) -> bool:
    previous = _CITYSCAPES_NAME.fullmatch(previous_name)
    current = _CITYSCAPES_NAME.fullmatch(name)
    if not (previous and current):
        return True
    return previous[1] == current[1] and int(current[2]) - int(previous[2]) <= MAX_SNIPPET_GAP


def group_sequences(names: Iterable[str]) -> list[list[str]]:
    """Return frame names in playback order, in one list for each directory or Cityscapes snippet."""
    sequences_by_directory: dict[str, list[list[str]]] = defaultdict(list)
    for name in sorted(names, key=_get_natural_sort_key):
        sequences = sequences_by_directory[name.rpartition("/")[0]]
        if not (sequences and _is_same_snippet(sequences[-1][-1], name)):
            sequences.append([])
        sequences[-1].append(name)
    return [sequence for sequences in sequences_by_directory.values() for sequence in sequences]
