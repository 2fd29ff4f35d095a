"""Run directories that are written without training."""

import json
import shutil

import torch
from safetensors.torch import load_file

from dalab.models import build_segmentor
from dalab.runs.run_directory import RunDirectory
from dalab.runs.tensor_files import write_tensors


def write_untrained_run(directory, model_config, classes):
    """Write a run of an RGB model with random weights, and return `directory`."""
    segmentor = build_segmentor(model_config, len(classes))
    segmentor.init_weights()
    with torch.no_grad():
        for parameter in segmentor.parameters():  # so that zero-initialised layers affect the output
            parameter.add_(0.01 * torch.randn_like(parameter))
        segmentor(torch.randn(2, 3, 64, 64))  # updates the batch norm statistics
    directory.mkdir(exist_ok=True)
    description = {"format": 1, "classes": classes.to_json(), "config": {"model": model_config}}
    (directory / "run.json").write_text(json.dumps(description))
    write_tensors(directory / "model.safetensors", segmentor.state_dict())
    return directory


def copy_run_with_reordered_classes(source, directory, class_indices):
    """Write an equivalent run whose class i is the class `class_indices[i]` of the run `source`."""
    shutil.copytree(source, directory)
    names = RunDirectory(source).read()[1].names
    description = json.loads((directory / "run.json").read_text())
    description["classes"] = {"names": [names[index] for index in class_indices]}
    (directory / "run.json").write_text(json.dumps(description))
    weights = load_file(source / "model.safetensors")
    for key in weights:
        if ".conv_seg." in key:
            weights[key] = weights[key][class_indices]
    write_tensors(directory / "model.safetensors", weights)
    return directory
