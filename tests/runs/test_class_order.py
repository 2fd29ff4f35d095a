"""Mapping the classes of stored weights by name."""

import pytest
import torch
from mmengine.config import ConfigDict
from torch.testing import assert_close

from dalab import InputError
from dalab.models import build_segmentor
from dalab.runs.config import load_student_config
from dalab.runs.tensor_files import load_segmentor_weights, write_tensors
from tests.utils.configs import build_small_student

STORED_NAMES = ["road", "person", "traffic light", "sky", "car"]
PERMUTATION = [2, 0, 3, 4, 1]  # not its own inverse


def build_model(name="tiny"):
    config = load_student_config(name).model if name == "tiny" else build_small_student(name)
    return build_segmentor(config, len(STORED_NAMES)).eval()


def save_weights(model, directory, file_format):
    if file_format == "dalab":
        write_tensors(directory / "model.safetensors", model.state_dict(), class_names=STORED_NAMES)
        return directory / "model.safetensors"
    metadata = {
        "mmseg 1.x": {"dataset_meta": {"classes": tuple(STORED_NAMES)}, "cfg": ConfigDict(a=1)},
        "mmseg 0.x": {"CLASSES": STORED_NAMES},
    }
    torch.save({"meta": metadata[file_format], "state_dict": model.state_dict()}, directory / "model.pth")
    return directory / "model.pth"


@pytest.mark.parametrize("file_format", ["dalab", "mmseg 1.x", "mmseg 0.x"])
def test_logits_follow_class_names_in_another_order(file_format, tmp_path):
    stored_model = build_model()
    model = build_model()
    names = ["Road", "pedestrian", "Traffic_Light", "sky", "car"]
    path = save_weights(stored_model, tmp_path, file_format)
    load_segmentor_weights(model, path, [names[index] for index in PERMUTATION])
    images = torch.randn(1, 3, 32, 32)
    assert_close(model(images), stored_model(images)[:, PERMUTATION])


@pytest.mark.parametrize("file_format", ["dalab", "mmseg 1.x", "mmseg 0.x"])
def test_other_class_names_are_rejected_with_both_lists(file_format, tmp_path):
    model = build_model()
    with pytest.raises(InputError, match=r"other classes.*'car'\].*'boat'\]"):
        load_segmentor_weights(
            model, save_weights(model, tmp_path, file_format), [*STORED_NAMES[:-1], "boat"]
        )


@pytest.mark.parametrize("student", ["fcn8s_vgg16", "espnet", "enet"])
def test_model_with_several_class_layers_is_permuted_correctly_or_rejected(student, tmp_path):
    stored_model = build_model(student)
    model = build_model(student)
    path = save_weights(stored_model, tmp_path, "mmseg 1.x")
    load_segmentor_weights(model, path, [name.upper() for name in STORED_NAMES])
    try:
        load_segmentor_weights(model, path, [STORED_NAMES[index] for index in PERMUTATION])
    except InputError as error:
        assert "another order" in str(error) and str(STORED_NAMES) in str(error)
    else:
        images = torch.randn(1, 3, 64, 64)
        assert_close(model(images), stored_model(images)[:, PERMUTATION])
