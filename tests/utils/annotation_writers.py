"""Writers of COCO, LabelMe, CVAT and YOLO files, and helpers that read them back as label maps.

The `write_*_labels` functions take a mapping from image name to an (H, W) label map, in which 0 is background
and `i` is `class_names[i - 1]`. They return the path to give as labels.
"""

import base64
import io
import itertools
import json
from xml.sax.saxutils import quoteattr

import numpy as np
import yaml
from PIL import Image
from pycocotools import mask as coco_mask

from dalab.io.annotations import rasterize_frame, read_annotations

HEIGHT = 24
WIDTH = 32
CLASS_NAMES = ("road", "car")


def read_path(path):
    files = sorted(file for file in path.rglob("*") if file.is_file()) if path.is_dir() else ()
    return read_annotations(path, files)


def draw_frame(frame, class_names=CLASS_NAMES, height=HEIGHT, width=WIDTH):
    class_indices = {name: index for index, name in enumerate(class_names, 1)}
    return rasterize_frame(frame, class_indices, height, width, 0)


def build_label(*boxes):
    """Return a label map with the (class_index, left, top, right, bottom) boxes drawn in order."""
    label = np.zeros((HEIGHT, WIDTH), np.uint8)
    for class_index, left, top, right, bottom in boxes:
        label[top:bottom, left:right] = class_index
    return label


def get_vertices(left, top, right, bottom):
    return [[left, top], [right, top], [right, bottom], [left, bottom]]


def get_coordinates(*box):
    return np.ravel(get_vertices(*box)).tolist()


def write_text(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    return path


def encode_run_lengths(flat_mask):
    run_lengths = [len(list(run)) for _, run in itertools.groupby(flat_mask)]
    return [0, *run_lengths] if flat_mask[0] else run_lengths


def encode_coco_mask(mask, is_compressed):
    if is_compressed:
        counts = coco_mask.encode(np.asfortranarray(mask, np.uint8))["counts"].decode()
    else:
        counts = encode_run_lengths(mask.T.ravel())
    return {"size": list(mask.shape), "counts": counts}


def encode_png(mask):
    buffer = io.BytesIO()
    Image.fromarray(mask.astype(np.uint8)).save(buffer, "PNG")
    return base64.b64encode(buffer.getvalue()).decode()


def build_coco_image(image_id=1, file_name="a.png", **fields):
    return {"id": image_id, "file_name": file_name, "width": WIDTH, "height": HEIGHT} | fields


def build_coco_annotation(category_id, segmentation, **fields):
    return {"image_id": 1, "category_id": category_id, "segmentation": segmentation} | fields


def write_coco_file(path, annotations, images=None, categories=None):
    document = {
        "images": images or [build_coco_image()],
        "categories": categories
        or [{"id": index, "name": name} for index, name in enumerate(CLASS_NAMES, 1)],
        "annotations": annotations,
    }
    return write_text(path, json.dumps(document))


def build_labelme_shape(label, points, shape_type="polygon", **fields):
    return {"label": label, "points": points, "shape_type": shape_type} | fields


def write_labelme_file(path, shapes, **fields):
    document = {"version": "5.4.1", "shapes": shapes, "imagePath": f"..\\images\\{path.stem}.png"}
    document |= {"imageData": None, "imageHeight": HEIGHT, "imageWidth": WIDTH}
    return write_text(path, json.dumps(document | fields))


def format_element(tag, *children, **attributes):
    attribute_text = "".join(f" {key}={quoteattr(str(value))}" for key, value in attributes.items())
    return f"<{tag}{attribute_text}>{''.join(children)}</{tag}>"


def format_fields(tag, *children, **fields):
    return format_element(tag, *children, *(format_element(key, str(value)) for key, value in fields.items()))


def format_cvat_polygon(vertices, **attributes):
    return format_element("polygon", points=";".join(f"{x:.2f},{y:.2f}" for x, y in vertices), **attributes)


def format_cvat_image(*shapes, **attributes):
    return format_element(
        "image", *shapes, **({"name": "a.png", "width": WIDTH, "height": HEIGHT} | attributes)
    )


def format_cvat_task(*children, height=HEIGHT, width=WIDTH, **fields):
    size = format_fields("original_size", width=width, height=height)
    return format_fields("task", size, *children, **({"mode": "interpolation"} | fields))


def write_cvat_file(path, *elements, meta=""):
    root = format_element("annotations", "<version>1.1</version>", format_element("meta", meta), *elements)
    return write_text(path, f'<?xml version="1.0" encoding="utf-8"?>\n{root}')


def format_yolo_row(class_index, vertices, height=HEIGHT, width=WIDTH):
    return " ".join([str(class_index), *(f"{x / width:.6f} {y / height:.6f}" for x, y in vertices)])


def find_row_polygons(label):
    """Yield the class index and the vertices of each horizontal run of foreground pixels."""
    for top, row in enumerate(label):
        left = 0
        for class_index, run in itertools.groupby(row.tolist()):
            right = left + len(list(run))
            if class_index:
                yield class_index, get_vertices(left, top, right, top + 1)
            left = right


def find_class_patches(label):
    """Yield the class index, the top, the left and the cropped mask of each foreground class."""
    for class_index in np.unique(label[label > 0]).tolist():
        rows, columns = np.nonzero(label == class_index)
        top = int(rows.min())
        left = int(columns.min())
        yield class_index, top, left, label[top : rows.max() + 1, left : columns.max() + 1] == class_index


def write_coco_labels(directory, labels, class_names, encoding="polygons"):
    """`encoding` is "polygons", "run_lengths" or "compressed"."""
    images = []
    annotations = []
    for image_id, (name, label) in enumerate(labels.items()):
        images.append(build_coco_image(image_id, f"{name}.png", height=label.shape[0], width=label.shape[1]))
        for class_index in np.unique(label[label > 0]).tolist():
            mask = label == class_index
            if encoding == "polygons":
                segmentation = [np.ravel(vertices).tolist() for _, vertices in find_row_polygons(mask)]
            else:
                segmentation = encode_coco_mask(mask, encoding == "compressed")
            annotations.append(build_coco_annotation(class_index, segmentation, image_id=image_id))
    categories = [{"id": index, "name": name} for index, name in enumerate(class_names, 1)]
    return write_coco_file(directory / "annotations.json", annotations, images, categories)


def write_labelme_labels(directory, labels, class_names, use_masks=False):
    for name, label in labels.items():
        shapes = []
        if use_masks:
            for class_index, top, left, mask in find_class_patches(label):
                corners = [[left, top], [left + mask.shape[1] - 1, top + mask.shape[0] - 1]]
                shapes.append(
                    build_labelme_shape(class_names[class_index - 1], corners, "mask", mask=encode_png(mask))
                )
        else:
            for class_index, vertices in find_row_polygons(label):
                shapes.append(build_labelme_shape(class_names[class_index - 1], vertices))
        write_labelme_file(
            directory / f"{name}.json", shapes, imageHeight=label.shape[0], imageWidth=label.shape[1]
        )
    return directory


def format_cvat_shapes(label, class_names, use_masks, **attributes):
    """Yield the class name and the XML of each shape of `label`."""
    if use_masks:
        for class_index, top, left, mask in find_class_patches(label):
            name = class_names[class_index - 1]
            run_lengths = ", ".join(map(str, encode_run_lengths(mask.ravel())))
            box = {"left": left, "top": top, "height": mask.shape[0], "width": mask.shape[1]}
            yield name, format_element("mask", label=name, rle=run_lengths, **box, **attributes)
    else:
        for class_index, vertices in find_row_polygons(label):
            name = class_names[class_index - 1]
            yield name, format_cvat_polygon(vertices, label=name, **attributes)


def format_cvat_labels(class_names):
    return format_element("labels", *(format_fields("label", name=name) for name in class_names))


def write_cvat_image_labels(directory, labels, class_names, use_masks=False):
    images = []
    for name, label in labels.items():
        shapes = [shape for _, shape in format_cvat_shapes(label, class_names, use_masks)]
        images.append(
            format_cvat_image(*shapes, name=f"{name}.png", height=label.shape[0], width=label.shape[1])
        )
    meta = format_element("job", format_cvat_labels(class_names))
    return write_cvat_file(directory / "annotations.xml", *images, meta=meta)


def write_cvat_video_labels(directory, labels, class_names, use_masks=False, video_name="clip.mp4"):
    """The values of `labels` are the video's frames, in order."""
    tracks = []
    for frame_index, label in enumerate(labels.values()):
        for name, shape in format_cvat_shapes(label, class_names, use_masks, frame=frame_index, outside=0):
            tracks.append(format_element("track", shape, label=name))
    height, width = next(iter(labels.values())).shape
    meta = format_cvat_task(
        format_cvat_labels(class_names),
        height=height,
        width=width,
        stop_frame=len(labels) - 1,
        source=video_name,
    )
    return write_cvat_file(directory / "annotations.xml", *tracks, meta=meta)


def write_yolo_labels(directory, labels, class_names):
    write_text(directory / "data.yaml", yaml.safe_dump({"names": dict(enumerate(class_names))}))
    for name, label in labels.items():
        rows = [
            format_yolo_row(index - 1, vertices, *label.shape) for index, vertices in find_row_polygons(label)
        ]
        write_text(directory / "labels" / f"{name}.txt", "\n".join(rows))
    return directory / "labels"
