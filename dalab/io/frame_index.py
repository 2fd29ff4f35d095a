"""The images and videos of an input, as every command lists them."""

from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from ..utils.concurrency import map_in_threads
from ..utils.errors import InputError, check_choice, collect_errors
from .file_listing import (
    SkippedItems,
    describe_contents,
    filter_by_suffix,
    get_suffix,
    list_files,
    split_suffix,
)
from .frame_names import (
    LABEL_WORDS,
    get_video_frame_name,
    is_auxiliary_name,
    normalize_frame_name,
    parse_video_frame_name,
    remove_dataset_tag,
    split_words,
)
from .images import IMAGE_SUFFIXES, UNSUPPORTED_MEDIA_SUFFIXES
from .label_sources import LabelRecord, LabelSource
from .mask_detection import find_masks
from .pairing import Pairing, pair_frames
from .videos import VIDEO_SUFFIXES, VideoFile

# Files that commonly lie beside frames. Any other unknown suffix may be a frame, and gets a warning.
METADATA_SUFFIXES = {
    "",
    ".csv",
    ".db",
    ".ini",
    ".json",
    ".md",
    ".py",
    ".txt",
    ".xml",
    ".yaml",
    ".yml",
    ".zip",
}
SUBSET_WORDS = {"data", "default", "obj", "test", "train", "val", "valid", "validation"}
VOC_IMAGE_DIRECTORY = "JPEGImages"


@dataclass(frozen=True)
class FrameRecord:
    """Where one frame and its maps are stored.

    Attributes:
        name: The frame's path below the input, without suffix and dataset tag.
        image: The image file, or the video file.
        in_video: For a frame of a video, the video and the frame's index in it.
    """

    name: str
    image: Path
    in_video: tuple[VideoFile, int] | None = None
    label: LabelRecord | None = None
    depth: Path | None = None

    def describe(self) -> str:
        return f"frame {self.in_video[1]} of {self.image}" if self.in_video else str(self.image)


@dataclass(frozen=True)
class LabelMatches:
    """Which frame each label of a source belongs to.

    Attributes:
        by_image: Maps a key of `FrameIndex.images` to a label name.
        by_video_frame: Maps a key of `FrameIndex.videos` and a frame index to a label name.
        unmatched: The names of the labels that belong to no frame.
        rule: How the names were paired.
    """

    by_image: dict[str, str]
    by_video_frame: dict[tuple[str, int], str]
    unmatched: list[str]
    rule: str


def _is_subset_name(directory: str) -> bool:
    """Return whether `directory` names a split or a kind of file, and so cannot be the name of a video."""
    return bool(directory) and all(
        word in SUBSET_WORDS or word in LABEL_WORDS for word in split_words(directory)
    )


def _is_same_file(path: Path, other_path: Path) -> bool:
    try:
        return path.suffix == other_path.suffix and path.samefile(other_path)
    except OSError:  # a broken symlink, which the reader reports
        return False


@dataclass
class FrameIndex:
    """The images and videos of a file or directory, each by its relative path without suffix."""

    source: Path
    images: dict[str, Path] = field(default_factory=dict)
    videos: dict[str, Path] = field(default_factory=dict)
    skipped: SkippedItems = field(default_factory=SkippedItems)

    @classmethod
    def scan(cls, source: Path, exclude: Collection[Path] = ()) -> "FrameIndex":
        """Index an image, a video or a directory of them. Label masks are never among the images.

        Args:
            exclude: Files and directories to leave out silently, such as the labels or the output.

        Raises:
            InputError: There is no frame, or two files have the same name apart from the suffix.
        """
        index = cls(source)
        if source.is_file():
            suffixes = dict.fromkeys(sorted(IMAGE_SUFFIXES | VIDEO_SUFFIXES))
            check_choice(suffixes, source.suffix.lower(), f"file type of {source},")
            index._add_files({source.name: source})
            return index
        if not source.is_dir():
            raise InputError(f"There is no file or directory {source}.")
        files = list_files(source, index.skipped, exclude)
        index._add_files(index._select_frames(files))
        if not (index.images or index.videos):
            scope = " apart from labels and outputs" if exclude else ""
            contents = f" It holds {describe_contents(files)}." if files else ""
            lines = [f"{source} holds no images or videos{scope}.{contents}"]
            raise InputError(" ".join(lines + index.skipped.describe(is_expected=False)))
        return index

    def _select_frames(self, files: dict[str, Path]) -> dict[str, Path]:
        """Return the images and videos among `files`, and record the others as skipped."""
        masks = find_masks(self.source, filter_by_suffix(files, IMAGE_SUFFIXES))
        # The other directories of a VOC dataset hold masks and their visualisations.
        is_voc_root = (self.source / VOC_IMAGE_DIRECTORY).is_dir()
        frames = {}
        for relative, path in files.items():
            stem, suffix = split_suffix(relative)
            if is_voc_root and relative.startswith(("Segmentation", "Annotations", "Visualization")):
                self.skipped.add(f"file(s) outside {VOC_IMAGE_DIRECTORY}", [path], is_expected=True)
            elif suffix in IMAGE_SUFFIXES and is_auxiliary_name(stem) and relative not in masks:
                self.skipped.add("disparity map(s) or preview(s) among the images", [path], is_expected=True)
            elif relative in masks:
                self.skipped.add("label mask(s) among the images", [path])
            elif suffix in IMAGE_SUFFIXES or suffix in VIDEO_SUFFIXES:
                frames[relative] = path
            elif suffix in UNSUPPORTED_MEDIA_SUFFIXES:
                self.skipped.add("image(s) or video(s) to convert to PNG, JPEG or MP4 first", [path])
            elif suffix in METADATA_SUFFIXES:
                self.skipped.add("file(s) of text or metadata", [path], is_expected=True)
            else:
                self.skipped.add("file(s) of unknown type", [path])
        return frames

    def _add_files(self, files: dict[str, Path]) -> None:
        for relative, path in files.items():
            name = split_suffix(relative)[0]
            # A video's frames are named as if in a directory, so an image may have the video's name.
            table = self.videos if get_suffix(relative) in VIDEO_SUFFIXES else self.images
            if table.setdefault(name, path) != path:
                raise InputError(f"{table[name]} and {path} both have the name '{name}'. Rename one.")
        for name, path in self.images.items():
            directory, _, stem = name.rpartition("/")
            if stem.isdigit() and directory in self.videos:
                raise InputError(
                    f"{path} and a frame of {self.videos[directory]} both have the name '{name}'. Rename one."
                )

    def get_image_keys(self) -> dict[str, str]:
        """Map the frame name of each image, which has no dataset tag, to its key in `images`."""
        keys: dict[str, str] = {}
        for key, path in self.images.items():
            name = remove_dataset_tag(key)
            if keys.setdefault(name, key) != key:
                raise InputError(
                    f"{self.images[keys[name]]} and {path} are both the frame '{name}'. Keep one."
                )
        return keys

    def list_video_frames(self, names: Collection[str], errors: list[str] | None) -> list[FrameRecord]:
        """Return a record for each frame of the videos `names`. The first use of a video decodes it.

        Args:
            errors: Receives a message for each unreadable video. If None, the first is raised.
        """

        def list_frames(name: str) -> list[FrameRecord]:
            with collect_errors(errors):
                video = VideoFile(self.videos[name])
                return [
                    FrameRecord(get_video_frame_name(name, index), video.path, (video, index))
                    for index in range(video.frame_count)
                ]
            return []

        return [record for records in map_in_threads(list_frames, names) for record in records]

    def match_labels(self, labels: LabelSource) -> LabelMatches:
        """Find the image or video frame of each label.

        Raises:
            InputError: No label belongs to a frame, a pairing is ambiguous, or a frame has two labels.
        """
        keys = self.get_image_keys()
        parent = (self.source if self.source.is_dir() else self.source.parent).absolute().as_posix()
        frame_paths = {name: f"{parent}/{name}" for name in keys}
        pairing = pair_frames(frame_paths, labels.files, labels.origin, labels.is_export)
        if self.source.is_file() and labels.origin.is_file() and len(keys) == len(labels.files) == 1:
            pairing = Pairing(dict(zip(keys, labels.files, strict=True)), "one image file and one label file")
        by_image = {keys[name]: label_name for name, label_name in pairing.label_names.items()}
        for key, label_name in by_image.items():
            image = self.images[key]
            label = labels.files[label_name]
            if _is_same_file(image, label):
                raise InputError(f"{image} and its label {label} are the same file.")

        paired = set(by_image.values())
        video_names = {normalize_frame_name(name): name for name in self.videos}
        is_only_clip = len(self.videos) == 1 and not self.images
        by_video_frame: dict[tuple[str, int], str] = {}
        unmatched = []
        # Exports put a video's labels in a directory for the subset, such as `default`.
        directories = {label_name.rpartition("/")[0] for label_name in labels.files}
        has_subset_directory = is_only_clip and len(directories) == 1 and _is_subset_name(directories.pop())
        for label_name in labels.files:
            if label_name in paired:
                continue
            frame_name = label_name.rpartition("/")[2] if has_subset_directory else label_name
            frame = parse_video_frame_name(frame_name, video_names, is_only_clip)
            if frame is None:
                unmatched.append(label_name)
            elif by_video_frame.setdefault(frame, label_name) != label_name:
                first, second = labels.describe(by_video_frame[frame]), labels.describe(label_name)
                raise InputError(f"{first} and {second} are labels of the same frame. Keep one.")
        if not (by_image or by_video_frame):
            example = next(iter(keys), None) or get_video_frame_name(next(iter(self.videos)), 0)
            raise InputError(
                f"None of the {len(unmatched)} label(s) in {labels.origin} has the name of a frame in "
                f"{self.source}: {labels.describe(unmatched[0])} is the label of no frame. "
                f"The first frame's would be {example}.png."
            )
        rule = pairing.rule if by_image else "the number in a label's name is the frame index, from 0"
        return LabelMatches(by_image, by_video_frame, unmatched, rule)
