"""Small generated datasets in the official formats."""

import cv2
import numpy as np
from PIL import Image

from dalab.datasets import scenes
from dalab.io.classes import CITYSCAPES

# Written independently of dalab's tables, so that an error in either is detected.
CITYSCAPES_ID = dict(road=7, sidewalk=8, building=11, pole=17, vegetation=21, sky=23, person=24, car=26)
SYNTHIA_ID = dict(road=3, sidewalk=4, building=2, pole=7, vegetation=6, sky=1, person=10, car=8)
IDDA_ID = dict(road=7, sidewalk=8, building=1, pole=5, vegetation=9, sky=20, person=4, car=10)
MAPILLARY_1_ID = dict(road=13, sidewalk=15, building=17, pole=45, vegetation=30, sky=27, person=19, car=55)
MAPILLARY_2_ID = dict(road=21, sidewalk=24, building=27, pole=85, vegetation=64, sky=61, person=30, car=108)
TRAIN_ID = dict(road=0, sidewalk=1, building=2, pole=5, vegetation=8, sky=10, person=11, car=13)
CAMVID_ID = dict(road=3, sidewalk=4, building=1, pole=2, vegetation=5, sky=0, person=9, car=8)


def render_scene(seed, ids, size=(128, 64)):
    rendered = scenes.render(seed, "simulated", size)
    return rendered.image, np.array([ids[name] for name in scenes.CLASSES], np.uint8)[rendered.label]


def render_depth(seed, size=(128, 64)):
    return scenes.render(seed, "simulated", size).depth


def convert_to_uint16(values):
    return np.rint(np.minimum(values, 65535)).astype(np.uint16)


def save_image(path, pixels, palette=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    if pixels.dtype == np.uint16:
        cv2.imwrite(str(path), pixels if pixels.ndim == 2 else pixels[..., ::-1])
        return path
    image = Image.fromarray(pixels)
    if palette is not None:
        image.putpalette(np.asarray(palette, np.uint8).tobytes())
    image.save(path)
    return path


def write_public_datasets(root):
    """Write GTA5, SYNTHIA, Cityscapes and ACDC, with four frames in each split."""
    palette = np.zeros((256, 3), np.uint8)
    for name, class_id in CITYSCAPES_ID.items():
        palette[class_id] = CITYSCAPES.palette[TRAIN_ID[name]]
    for index in range(4):
        training_image, label = render_scene(index, CITYSCAPES_ID)
        save_image(root / f"gta5/images/{index + 1:05d}.png", training_image)
        save_image(root / f"gta5/labels/{index + 1:05d}.png", label, palette)
        for split in ("train", "val", "test"):
            stem = f"{split}/ulm/ulm_{index:06d}_000019"
            # A frame that is both trained on and scored is refused, so the other splits get other images.
            image = training_image if split == "train" else training_image ^ 1
            save_image(root / f"cityscapes/leftImg8bit/{stem}_leftImg8bit.png", image)
            save_image(root / f"cityscapes/gtFine/{stem}_gtFine_labelIds.png", label)
            save_image(root / f"cityscapes/gtFine/{stem}_gtFine_instanceIds.png", label.astype(np.uint16))
            save_image(root / f"cityscapes/gtFine/{stem}_gtFine_color.png", palette[label])
            save_image(
                root / f"cityscapes/disparity/{stem}_disparity.png",
                convert_to_uint16(473.57 / render_depth(index) * 256 + 1),
            )
            stem = f"{('fog', 'night')[index % 2]}/{split}/GOPR0475/GOPR0475_frame_{index:06d}"
            save_image(root / f"acdc/rgb_anon/{stem}_rgb_anon.png", image)
            save_image(root / f"acdc/rgb_anon/{stem.replace(split, split + '_ref')}_rgb_ref_anon.png", image)
            save_image(root / f"acdc/gt/{stem}_gt_labelTrainIds.png", render_scene(index, TRAIN_ID)[1])
            save_image(root / f"acdc/gt/{stem}_gt_labelIds.png", label)
        depth = render_depth(index)
        save_image(
            root / f"synthia/RAND_CITYSCAPES/Depth/Depth/{index:07d}.png",
            convert_to_uint16(np.dstack([100 * depth] * 3)),
        )
        class_ids = render_scene(index, SYNTHIA_ID)[1].astype(np.uint16)
        save_image(root / f"synthia/RAND_CITYSCAPES/RGB/{index:07d}.png", training_image)
        save_image(
            root / f"synthia/RAND_CITYSCAPES/GT/LABELS/{index:07d}.png",
            np.dstack([class_ids, class_ids * 0 + 4321, class_ids * 0]),
        )
    return root


def write_synthetic_dataset(directory):
    for name, look, seeds in (
        ("source", "simulated", range(24)),
        ("target", "dusk", range(50, 62)),
        ("val", "dusk", range(90, 95)),
    ):
        scenes.write_scenes(directory / name, look, seeds, size=(128, 64))
    for frame in range(6):
        save_image(directory / f"clip/{frame}.png", scenes.render(0, "dusk", (128, 64), frame).image)
    return directory


# A level camera 1.5 m above the road, with a focal length of 100 pixels.
KITTI_CALIBRATION = """P2: 100 0 64 0 0 100 32 0 0 0 1 0
R0_rect: 1 0 0 0 1 0 0 0 1
Tr_cam_to_road: 1 0 0 0 0 1 0 -1.5 0 0 1 0
"""
