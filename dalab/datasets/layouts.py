"""The directory layouts of the public datasets, as unpacked from the official downloads."""

import os
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..io.file_listing import index_files
from ..io.frame_lists import read_frame_list
from ..io.images import IMAGE_SUFFIXES, LABEL_SUFFIXES
from ..utils.errors import InputError, check_choice


def get_data_directory() -> Path:
    """Return the directory that holds the public datasets."""
    return Path(os.environ.get("DALAB_DATA") or "data").expanduser()


@dataclass(frozen=True)
class Layout:
    """One layout of a dataset.

    Attributes:
        images, labels: Directories below the root. `{split}` is filled in, and one part may be `*`.
        image_ending, label_ending: How the files' names end, before the suffix.
        splits: Maps each split's name to its directory's.
        select: For splits that are not directories: picks a split's frames from all names.
        defects: Frames known to be unusable, which are left out.
        drops_portrait: Leave out images that were stored rotated against their label.
        resizes_labels: Some labels have another size than their image, and are resized.
        depth: The directory of the dataset's own depth maps, and their format.
        label_infix: What the labels' names have in their middle. Files without it are of another task.
        has_road_measures: It is also scored by the measures of the KITTI road benchmark.
    """

    images: str
    labels: str
    label_format: str
    image_ending: str = ""
    label_ending: str = ""
    splits: dict[str, str] = field(default_factory=lambda: {name: name for name in ("train", "val", "test")})
    select: Callable[[Path, str, list[str]], Collection[str]] | None = None
    defects: frozenset[str] = frozenset()
    drops_portrait: bool = False
    resizes_labels: bool = False
    depth: tuple[str, str] | None = None
    label_infix: str = ""
    has_road_measures: bool = False

    def _index_files(
        self, root: Path, directory: str, split: str, suffixes: set[str], name_ending: str
    ) -> dict[str, Path]:
        base, wildcard, rest = directory.format(split=self.splits[split]).partition("*")
        if not wildcard:
            return index_files(root / base, suffixes, name_ending)
        return {
            f"{subdirectory.relative_to(root / base).as_posix()}/{name}": path
            for subdirectory in sorted((root / base).glob(wildcard + rest))
            for name, path in index_files(subdirectory, suffixes, name_ending).items()
        }

    def find_images(self, root: Path, split: str) -> dict[str, Path]:
        """Return the images of `split` by frame name."""
        images = self._index_files(root, self.images, split, IMAGE_SUFFIXES, self.image_ending)
        selected_names = self.select(root, split, list(images)) if self.select and split != "all" else images
        return {name: images[name] for name in selected_names}

    def find_labels(self, root: Path, split: str) -> dict[str, Path]:
        """Return the labels in the directory of `split` by frame name."""
        labels = self._index_files(root, self.labels, split, LABEL_SUFFIXES, self.label_ending)
        return {
            name.replace(self.label_infix, ""): path
            for name, path in labels.items()
            if self.label_infix in name
        }


def _map_splits(*splits: str) -> dict[str, str]:
    return {split: split for split in splits}


def _select_gta5_split(root: Path, split: str, names: list[str]) -> list[str]:
    from scipy.io import loadmat

    if not (root / "split.mat").is_file():
        raise InputError(f"GTA5's '{split}' split needs {root / 'split.mat'}, a separate download.")
    listed_names = {
        f"{number:05d}" for number in loadmat(root / "split.mat")[f"{split}Ids"].astype(int).ravel()
    }
    return [name for name in names if name in listed_names]


def _select_camvid_split(root: Path, split: str, names: list[str]) -> list[str]:
    """The original download has no splits; these are the SegNet form's."""

    def get_split(name: str) -> str:
        if "0016E5_07959" <= name <= "0016E5_08159":
            return "val"
        return "test" if name.startswith("Seq05VD") or "0001TP_008550" <= name < "0002" else "train"

    return [name for name in names if get_split(name) == split]


def _select_listed_split(root: Path, split: str, names: list[str]) -> set[str]:
    return read_frame_list(root / f"{split}.txt", names)


def _select_voc_split(root: Path, split: str, names: list[str]) -> set[str]:
    base = root / "VOC2012" if (root / "VOC2012").is_dir() else root
    return read_frame_list(base / "ImageSets" / "Segmentation" / f"{split}.txt", names)


_TRAIN_IDS = "cityscapes-train-ids"
_SYNTHIA = Layout("RGB", "GT/LABELS", "synthia", splits=_map_splits("all"), depth=("Depth/Depth", "synthia"))
_CITYSCAPES = Layout(
    "leftImg8bit/{split}",
    "gtFine/{split}",
    "cityscapes",
    "_leftImg8bit",
    "_gtFine_labelIds",
    depth=("disparity/{split}", "cityscapes"),
)
_CAMVID_COLOUR = Layout(
    "701_StillsRaw_full",
    "LabeledApproved_full",
    "camvid-colour",
    label_ending="_L",
    splits=_map_splits("train", "val", "test", "all"),
    select=_select_camvid_split,
)
_ACDC = Layout("rgb_anon/*/{split}", "gt/*/{split}", _TRAIN_IDS, "_rgb_anon", "_gt_labelTrainIds")
_BDD = Layout("images/10k/{split}", "labels/sem_seg/masks/{split}", _TRAIN_IDS, drops_portrait=True)
_MAPILLARY = Layout(
    "{split}/images",
    "{split}/v1.2/labels",
    "mapillary-v1",
    splits={"train": "training", "val": "validation", "test": "testing"},
)
_KITTI_ROAD = Layout(
    "{split}/image_2",
    "{split}/gt_image_2",
    "kitti-road",
    splits={"train": "training", "test": "testing"},
    label_infix="_road",
    has_road_measures=True,
)
_VOC = Layout(
    "JPEGImages",
    "SegmentationClass",
    "voc",
    splits=_map_splits("train", "val", "trainval"),
    select=_select_voc_split,
)

# The layouts of each dataset. The first of a layout's splits is the default.
LAYOUTS: dict[str, list[Layout]] = {
    "gta5": [
        Layout(
            "images",
            "labels",
            "cityscapes",
            splits=_map_splits("all", "train", "val", "test"),
            select=_select_gta5_split,
            # Two blank images, and 60 frames whose labels have another size.
            defects=frozenset(f"{number:05d}" for number in (15188, 17705, *range(20801, 20861))),
            resizes_labels=True,
        )
    ],
    "synthia": [
        _SYNTHIA,
        replace(
            _SYNTHIA,
            images="RAND_CITYSCAPES/RGB",
            labels="RAND_CITYSCAPES/GT/LABELS",
            depth=("RAND_CITYSCAPES/Depth/Depth", "synthia"),
        ),
    ],
    "cityscapes": [
        _CITYSCAPES,
        replace(
            _CITYSCAPES,
            labels="gtCoarse/{split}",
            label_ending="_gtCoarse_labelIds",
            splits=_map_splits("train_extra"),
            defects=frozenset(["troisdorf/troisdorf_000000_000073"]),
        ),
        replace(
            _CITYSCAPES,
            images="leftImg8bit_sequence/{split}",
            depth=("disparity_sequence/{split}", "cityscapes"),
            splits={f"{split}_sequence": split for split in ("train", "val", "test")},
        ),
    ],
    "camvid": [Layout("{split}", "{split}annot", "camvid"), _CAMVID_COLOUR],
    "idda": [
        Layout(
            "images",
            "labels",
            "idda",
            splits=_map_splits("train", "test_same_dom", "test_diff_dom", "all"),
            select=_select_listed_split,
        )
    ],
    "acdc": [_ACDC, replace(_ACDC, images="rgb_anon/{split}", labels="gt/{split}")],
    "dark_zurich": [replace(_ACDC, images="rgb_anon/{split}/night", labels="gt/{split}/night")],
    "bdd100k": [
        _BDD,
        replace(_BDD, images="seg/images/{split}", labels="seg/labels/{split}", label_ending="_train_id"),
    ],
    "kitti_road": [
        _KITTI_ROAD,
        replace(_KITTI_ROAD, images="data_road/{split}/image_2", labels="data_road/{split}/gt_image_2"),
    ],
    "voc": [_VOC, replace(_VOC, images="VOC2012/JPEGImages", labels="VOC2012/SegmentationClass")],
    "mapillary": [
        _MAPILLARY,
        replace(_MAPILLARY, labels="{split}/labels"),
        replace(_MAPILLARY, labels="{split}/v2.0/labels", label_format="mapillary-v2"),
    ],
}


def find_layout(name: str, root: Path, split: str | None, labelled: bool) -> tuple[Layout, str]:
    """Return the layout of the dataset `name` that `root` holds, and `split` or else its default."""
    layouts = check_choice(LAYOUTS, name, "dataset")
    split = split or next(iter(layouts[0].splits))
    check_choice(
        {known_split: None for layout in layouts for known_split in layout.splits}, split, f"split of {name}"
    )
    if not root.is_dir():
        raise InputError(
            f"There is no directory {root}. Set DALAB_DATA to the directory that holds '{name}'."
        )
    expected = []
    for layout in (layout for layout in layouts if split in layout.splits):
        required_patterns = [layout.images, layout.labels] if labelled else [layout.images]
        directories = [directory.format(split=layout.splits[split]) for directory in required_patterns]
        if all(any(root.glob(directory)) for directory in directories):
            return layout, split
        expected.append(" and ".join(str(root / directory) for directory in directories))
    raise InputError(f"The '{split}' split of {name} needs {', or '.join(expected)}.")
