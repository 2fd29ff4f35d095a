import contextlib

import numpy as np
import pytest
from PIL import Image, ImageOps

from dalab import InputError
from dalab.io.class_loading import load_classes
from dalab.io.classes import CAMVID, CITYSCAPES, build_class_set
from dalab.io.images import read_image
from dalab.io.label_formats import LABEL_FORMATS
from dalab.io.masks import MaskReader, build_colour_table, write_label
from tests.utils.datasets import save_image


def sample_label(classes, seed):
    random = np.random.default_rng(seed)
    present = random.choice([*range(len(classes)), 255], random.integers(2, len(classes)), replace=False)
    return random.choice(present, (9, 13)).astype(np.uint8)


def save_optimised_palette(pixels, path):
    """Save `pixels` as an optimiser does: with a palette of only its colours, in arbitrary order."""
    colours, indices = np.unique(pixels.reshape(-1, 3), axis=0, return_inverse=True)
    return save_image(path, indices.reshape(pixels.shape[:2]).astype(np.uint8), colours)


def build_voc_palette():
    return [
        [sum((i >> (3 * bit + c) & 1) << (7 - bit) for bit in range(3)) for c in range(3)] for i in range(256)
    ]


ENCODERS = {
    "grey": lambda label, colours, path: save_image(path, label),
    "16-bit": lambda label, colours, path: save_image(path, label.astype(np.uint16)),
    "bmp": lambda label, colours, path: save_image(path.with_suffix(".bmp"), label),
    "tiff": lambda label, colours, path: save_image(path.with_suffix(".tif"), label.astype(np.int32)),
    "ids in three channels": lambda label, colours, path: save_image(path, np.dstack([label] * 3)),
    "own palette": lambda label, colours, path: save_image(path, label, colours),
    "VOC palette": lambda label, colours, path: save_image(path, label, build_voc_palette()),
    "colour": lambda label, colours, path: save_image(path, colours[label]),
    "colour with alpha": lambda label, colours, path: save_image(
        path, np.dstack([colours[label], label * 0 + 255])
    ),
    "optimised colour": lambda label, colours, path: save_optimised_palette(colours[label], path),
    "red channel": lambda label, colours, path: save_image(path, np.dstack([label, 0 * label, 0 * label])),
    "gif": lambda label, colours, path: save_image(path.with_suffix(".gif"), colours[label]),
    "pgm": lambda label, colours, path: save_image(path.with_suffix(".pgm"), label),
    "optimised grey": lambda label, colours, path: save_optimised_palette(np.dstack([label] * 3), path),
}


@pytest.mark.parametrize("classes", [CITYSCAPES, CAMVID], ids=["cityscapes", "camvid"])
@pytest.mark.parametrize("encoding", ENCODERS)
def test_every_encoding_round_trips_random_labels(encoding, classes, tmp_path):
    reader = MaskReader(classes, "own" if encoding == "red channel" else None)
    for seed in range(25):
        label = sample_label(classes, seed)
        path = ENCODERS[encoding](label, build_colour_table(classes), tmp_path / f"{seed}.png")
        np.testing.assert_array_equal(reader(path), label)


def test_written_labels_hold_the_ids_and_read_back(tmp_path):
    (tmp_path / "classes.txt").write_text("0 void 9 9 9\n1 road 0 0 0\n5 car 1 2 3\n")
    classes = load_classes(tmp_path / "classes.txt")
    label = np.array([[0, 1, 255]], np.uint8)
    write_label(tmp_path / "a.png", label, classes)
    with Image.open(tmp_path / "a.png") as image:
        assert image.mode == "P" and np.asarray(image).tolist() == [[1, 5, 255]]
    np.testing.assert_array_equal(MaskReader(classes)(tmp_path / "a.png"), label)


@pytest.mark.parametrize(
    ("pixels", "message"),
    [
        (np.array([[0, 19, 40]], np.uint8), "values of no class: 19, 40"),
        (np.array([[0, 256 + 3]], np.uint16), "values of no class: 259"),
        (np.array([[[128, 64, 128], [1, 2, 3]]], np.uint8), r"colours of no class: \[1, 2, 3\]"),
    ],
)
def test_unknown_values_name_the_file(tmp_path, pixels, message):
    with pytest.raises(InputError, match=rf"bad\.png holds {message}"):
        MaskReader(CITYSCAPES)(save_image(tmp_path / "bad.png", pixels))


@pytest.mark.parametrize("count", [1, 2, 5])
def test_stray_colour_in_an_optimised_image_is_not_read_as_ids(tmp_path, count):
    pixels = np.array([[*CITYSCAPES.palette[13 : 13 + count], (9, 9, 8)]], np.uint8)
    with pytest.raises(InputError, match="colours of no class"):
        MaskReader(CITYSCAPES)(save_optimised_palette(pixels, tmp_path / "bad.png"))


def test_classes_map_by_name(tmp_path):
    # road, wall, traffic light, vegetation, terrain, person, truck, bicycle, licence plate
    path = save_image(tmp_path / "a.png", np.array([[7, 12, 19, 21, 22, 24, 27, 33, 34]], np.uint8))
    assert MaskReader(CAMVID, "cityscapes")(path).tolist() == [[3, 1, 6, 5, 255, 9, 8, 10, 255]]
    classes = load_classes(["Pedestrian", "Traffic_Light", "car"])
    assert MaskReader(classes, "cityscapes")(path).tolist() == [[255, 255, 1, 255, 255, 0, 255, 255, 255]]
    renamed = MaskReader(classes, "cityscapes", rename={"truck": "car", "person": None})
    assert renamed(path).tolist() == [[255, 255, 1, 255, 255, 255, 2, 255, 255]]
    with pytest.raises(InputError, match="Did you mean 'truck'"):
        MaskReader(classes, "cityscapes", rename={"truk": "car"})


def test_renaming_overrides_the_grouping(tmp_path):
    path = save_image(
        tmp_path / "a.png", np.array([[2, 15, 20, 21, 47]], np.uint8)
    )  # curb, sidewalk, two riders, pole
    rename = {"Curb": None, "rider": None, "Utility Pole": "fence"}
    assert MaskReader(CITYSCAPES, "mapillary-v1", rename)(path).tolist() == [[255, 1, 255, 255, 4]]


@pytest.mark.parametrize("names", [["bg", "road"], ["bg", "road", "lane"]])
def test_grey_display_palette_does_not_change_the_ids(tmp_path, names):
    palette = [[0] * 3, [255] * 3, [128] * 3][: len(names)]
    path = save_image(tmp_path / "a.png", np.array([[0, 1]], np.uint8), palette)
    assert MaskReader(load_classes(names))(path).tolist() == [[0, 1]]


def test_two_class_masks(tmp_path):
    classes = load_classes(["background", "road"])
    mask = np.array([[0, 255]], np.uint8)
    assert MaskReader(classes, "binary")(save_image(tmp_path / "a.png", mask)).tolist() == [[0, 1]]
    assert MaskReader(classes)(save_image(tmp_path / "b.png", mask > 0)).tolist() == [[0, 1]]
    wide = save_image(tmp_path / "c.png", np.array([[300, 7]], np.uint16))
    assert MaskReader(classes, {300: "road", 7: None})(wide).tolist() == [[1, 255]]


NAMED_CLASSES = load_classes(["background", "road", "marker"])
REGIONS = np.zeros((48, 64), np.uint8)
REGIONS[24:] = 1
REGIONS[28:40, 8:24] = 2


def save_adaptive_palette(pixels, path):
    Image.fromarray(pixels).convert("P", palette=Image.Palette.ADAPTIVE).save(path)
    return path


@pytest.mark.parametrize("suffix", [".png", ".gif"])
def test_renumbered_palette_is_read_by_display_colours(suffix, tmp_path):
    path = save_adaptive_palette(build_colour_table(NAMED_CLASSES)[REGIONS], tmp_path / f"a{suffix}")
    np.testing.assert_array_equal(MaskReader(NAMED_CLASSES)(path), REGIONS)


def test_renumbered_palette_of_unknown_colours_is_refused(tmp_path):
    colours = np.array([[0, 0, 0], [200, 9, 9], [9, 200, 9]], np.uint8)
    path = save_adaptive_palette(colours[REGIONS], tmp_path / "a.png")
    with pytest.raises(InputError, match=r"a\.png.*palette-indices"):
        MaskReader(NAMED_CLASSES)(path)
    np.testing.assert_array_equal(MaskReader(NAMED_CLASSES, "palette-indices")(path), Image.open(path))
    id_path = save_image(tmp_path / "b.png", REGIONS, colours)
    np.testing.assert_array_equal(MaskReader(NAMED_CLASSES)(id_path), REGIONS)


def test_palette_that_contradicts_its_indices_is_refused(tmp_path):
    palette = [*CITYSCAPES.palette[2::-1], (1, 2, 3)]
    spare_entry_path = save_image(tmp_path / "spare.png", REGIONS, palette)
    np.testing.assert_array_equal(MaskReader(CITYSCAPES)(spare_entry_path), 2 - REGIONS)
    palette.append((4, 5, 6))
    path = save_image(tmp_path / "a.png", REGIONS, palette)
    with pytest.raises(InputError, match="contradicts its indices"):
        MaskReader(CITYSCAPES)(path)
    np.testing.assert_array_equal(MaskReader(CITYSCAPES, "palette-colours")(path), 2 - REGIONS)


@pytest.mark.parametrize(
    "colours",
    [
        [(110, 110, 80), (70, 30, 30), (20, 240, 90)] + [(0, 0, 0)] * 253,
        [(0, 0, 0), (0, 128, 0), (128, 0, 0)],
        [(0, 0, 142), (128, 64, 128), (0, 0, 0)],
    ],
)
def test_padded_or_permuted_palette_is_refused(colours, tmp_path):
    with pytest.raises(InputError, match=r"renumbered.*palette-indices"):
        MaskReader(load_classes(["background", "road", "car"]))(
            save_image(tmp_path / "a.png", REGIONS, colours)
        )


def test_automatic_palettes_of_other_classes_and_versions_hold_ids(tmp_path):
    reader = MaskReader(load_classes(["a", "b", "c"]))
    write_label(tmp_path / "a.png", REGIONS, load_classes(["x", "road", "y"]))
    np.testing.assert_array_equal(reader(tmp_path / "a.png"), REGIONS)
    released_palette = [(250, 75, 75), (128, 64, 128), (0, 0, 142)] + [(0, 0, 0)] * 253
    np.testing.assert_array_equal(reader(save_image(tmp_path / "b.png", REGIONS, released_palette)), REGIONS)


def test_black_and_white_palette_of_two_classes_is_read_by_colour(tmp_path):
    path = save_image(tmp_path / "a.png", REGIONS % 2, [(255, 255, 255)] + [(0, 0, 0)] * 255)
    np.testing.assert_array_equal(MaskReader(load_classes(["sky", "road"]))(path), 1 - REGIONS % 2)


def test_transparent_background_and_voc_void_colour(tmp_path):
    colours = [(0, 0, 0), (128, 0, 0), (224, 224, 192)]
    classes = build_class_set([("background", None, colours[0]), ("road", None, colours[1])])
    pixels = np.dstack([np.array(colours)[REGIONS], np.where(REGIONS, 255, 0)]).astype(np.uint8)
    label = MaskReader(classes)(save_image(tmp_path / "a.png", pixels))
    np.testing.assert_array_equal(label, np.where(REGIONS == 2, 255, REGIONS))


def test_red_channel_ids_need_label_format_with_built_in_classes(tmp_path):
    path = save_image(tmp_path / "a.png", np.dstack([REGIONS, 0 * REGIONS, 0 * REGIONS]))
    with pytest.raises(InputError, match=r"'carla'.*'own'"):
        MaskReader(CITYSCAPES)(path)


@pytest.mark.parametrize("levels", [[0, 255], [0, 128, 255]])
def test_class_with_id_255_is_read_and_written_ignore_is_kept(levels, tmp_path):
    classes = build_class_set([(f"class{level}", level, None) for level in levels])
    reader = MaskReader(classes)
    label = REGIONS % len(levels)
    for suffix in (".png", ".gif", ".jpg"):
        path = save_image(tmp_path / f"a{suffix}", np.array(levels, np.uint8)[label])
        assert (reader(path) == label).mean() > 0.95
    label[0] = 255
    write_label(tmp_path / "b.png", label, classes)
    np.testing.assert_array_equal(reader(tmp_path / "b.png"), label)


def test_written_label_is_read_with_other_class_names(tmp_path):
    write_label(tmp_path / "a.png", REGIONS, CAMVID)
    np.testing.assert_array_equal(MaskReader(load_classes(["a", "b", "c"]))(tmp_path / "a.png"), REGIONS)


@pytest.mark.parametrize("label_format, ids", [("cityscapes", [7, 8, 11]), ("mapillary-v1", [13, 15, 17])])
def test_optimised_palette_of_named_format_is_read_by_colour(label_format, ids, tmp_path):
    colours = np.array([LABEL_FORMATS[label_format].palette[class_id] for class_id in ids], np.uint8)
    path = save_adaptive_palette(colours[REGIONS], tmp_path / "a.png")
    np.testing.assert_array_equal(MaskReader(CITYSCAPES, label_format)(path), REGIONS)


@pytest.mark.parametrize("label_format, ids", [("carla", [24, 2, 3]), ("carla-0.9.13", [7, 8, 1])])
def test_carla_ids_are_read_from_red_channel(label_format, ids, tmp_path):
    pixels = np.array([[class_id, 0, 0, 255] for class_id in ids], np.uint8)[REGIONS]
    mask = MaskReader(CITYSCAPES, label_format).read(save_image(tmp_path / "a.png", pixels))
    assert mask.encoding == "red-channel ids" and np.array_equal(mask.label, REGIONS)


def test_antialiased_edge_is_ignored_but_unlisted_pole_is_refused(tmp_path):
    pixels = build_colour_table(CITYSCAPES)[REGIONS]
    pixels[23, 10:14] = 0.75 * pixels[0, 0] + 0.25 * pixels[-1, 0]
    mask = MaskReader(CITYSCAPES).read(save_image(tmp_path / "a.png", pixels))
    assert mask.undecidable_pixel_count == 4 and (mask.label != REGIONS).sum() == 4
    pixels[5:30, 50] = (0, 255, 255)
    with pytest.raises(InputError, match=r"\[0, 255, 255\]"):
        MaskReader(CITYSCAPES)(save_image(tmp_path / "b.png", pixels))


def test_jpeg_and_antialiased_masks_of_two_classes_are_binary(tmp_path):
    reader = MaskReader(load_classes(["background", "road"]))
    levels = np.array([0, 255, 0], np.uint8)[REGIONS]
    np.testing.assert_array_equal(reader(save_image(tmp_path / "a.jpg", levels)), REGIONS == 1)
    levels[23] = 90
    mask = reader.read(save_image(tmp_path / "a.png", levels))
    assert mask.undecidable_pixel_count == 64 and np.array_equal(mask.label == 1, REGIONS == 1)
    with pytest.raises(InputError, match="consecutive ids"):
        reader(save_image(tmp_path / "b.jpg", REGIONS % 2))


def test_colour_jpeg_has_no_wrong_pixel_and_no_unlisted_region(tmp_path):
    pixels = build_colour_table(CITYSCAPES)[REGIONS]
    mask = MaskReader(CITYSCAPES).read(save_image(tmp_path / "a.jpg", pixels))
    assert (mask.label != REGIONS).sum() == mask.undecidable_pixel_count < 0.2 * REGIONS.size
    pixels[:20, 40:] = (0, 255, 255)
    for unreadable_pixels in (pixels, REGIONS * 9):
        with pytest.raises(InputError, match="match no class colour"):
            MaskReader(CITYSCAPES)(save_image(tmp_path / "b.jpg", unreadable_pixels))


@pytest.mark.parametrize("is_colour", [False, True])
def test_transparent_pixels_are_ignored(is_colour, tmp_path):
    values = build_colour_table(CITYSCAPES)[REGIONS] if is_colour else REGIONS
    alpha = np.where(REGIONS == 2, 0, 255).astype(np.uint8)
    label = MaskReader(CITYSCAPES)(save_image(tmp_path / "a.png", np.dstack([values, alpha])))
    np.testing.assert_array_equal(label, np.where(alpha, REGIONS, 255))


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("is_colour", [False, True])
def test_exif_orientation_is_applied(is_colour, suffix, tmp_path):
    reader = MaskReader(CITYSCAPES)
    for orientation in range(1, 9):
        reference = Image.fromarray(REGIONS)
        reference.getexif()[274] = orientation
        values = build_colour_table(CITYSCAPES)[REGIONS] if is_colour else REGIONS
        path = tmp_path / f"{orientation}{suffix}"
        Image.fromarray(values).save(path, exif=reference.getexif())
        np.testing.assert_array_equal(reader(path), ImageOps.exif_transpose(reference))
        np.testing.assert_array_equal(reader(path, upright=False), REGIONS)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("suffix", [".png", ".gif", ".bmp", ".tif", ".jpg", ".webp", ".ppm"])
def test_fuzzed_file_is_read_or_raises_input_error(suffix, tmp_path):
    path = save_image(tmp_path / f"a{suffix}", build_colour_table(CITYSCAPES)[REGIONS[20:36, :16]])
    content = np.fromfile(path, np.uint8)
    reader = MaskReader(CITYSCAPES)
    random = np.random.default_rng(0)
    for _ in range(40):
        fuzzed_content = content.copy()
        fuzzed_content[random.integers(len(content), size=2)] = random.integers(256, size=2)
        fuzzed_content.tofile(path)
        for read_file in (reader, read_image):
            with contextlib.suppress(InputError):
                assert read_file(path).dtype == np.uint8
