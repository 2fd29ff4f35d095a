"""Small learners and their input batches."""

import numpy as np
import torch
from mmengine.config import Config
from mmengine.optim import build_optim_wrapper

from dalab.io.depth_packing import pack_depth
from dalab.learning import Batch, Learner, Step
from dalab.models import Adapter
from dalab.runs.config import get_shipped_config_directory
from tests.utils.configs import strip_downloads
from tests.utils.datasets import TRAIN_ID, render_depth, render_scene


def build_learner(
    method="dacs",
    student="tiny",
    device="cpu",
    precision="float32",
    options=None,
    stage=None,
    **wrapper_options,
):
    """Return a Cityscapes learner built from the shipped base configs, and its SGD optimizer wrapper."""
    base_directory = get_shipped_config_directory() / "_base_"
    config = Config.fromfile(base_directory / f"methods/{method}.py")
    config.merge_from_dict(options or {})
    if stage:
        config.merge_from_dict(config.stages[stage])
    if isinstance(student, str):
        student = Config.fromfile(base_directory / f"students/{student}.py").model
    model = {**student, **config.get("model", {})}
    learner = Learner(strip_downloads(model), "cityscapes", **config.learner)
    learner.init_weights()
    learner.to(device).train()
    optimizer = dict(type="SGD", lr=0.05)
    wrapper_config = dict(
        constructor="FusedOptimConstructor", optimizer=optimizer, precision=precision, **wrapper_options
    )
    return learner, build_optim_wrapper(learner, wrapper_config)


def build_loader_data(seeds=(0, 1), size=(64, 64), depth=False, hha=False):
    """Return the data loader's output for a labelled `source` and an unlabelled `target` stream."""
    data = {}
    for stream, offset in (("source", 0), ("target", 100)):
        samples = [render_scene(seed + offset, TRAIN_ID, size) for seed in seeds]
        images = torch.tensor(np.stack([image for image, _ in samples]))
        labels = torch.tensor(np.stack([label for _, label in samples]))
        data[stream] = dict(image=images, weight=torch.ones_like(labels))
        if stream == "source":
            data[stream]["label"] = labels
        if depth:
            depth_maps = [pack_depth(1 / render_depth(seed + offset, size), hha) for seed in seeds]
            data[stream]["depth"] = torch.tensor(np.stack(depth_maps))
    return data


def disable_dropout(learner):
    learner.student.decode_head.dropout.p = 0
    return learner


def build_step(learner, data, device="cpu"):
    batches = {name: Batch.from_loader(fields, device) for name, fields in data.items()}
    return Step(
        Adapter(learner.student), batches, {"target"}, learner.generate_pseudo_labels, learner.steps_done
    )


def standardise_images(images, device):
    mean = torch.tensor([123.675, 116.28, 103.53])
    std = torch.tensor([58.395, 57.12, 57.375])
    return ((images - mean) / std).permute(0, 3, 1, 2).contiguous().to(device)


def build_depth_gated_student(outputs=2):
    model = Config.fromfile(get_shipped_config_directory() / "_base_/students/tiny.py").model
    trunk = dict(model.decode_head, dropout_ratio=0)
    return dict(model, decode_head=dict(type="DepthGatedHead", trunk=trunk, depth_outputs=outputs))
