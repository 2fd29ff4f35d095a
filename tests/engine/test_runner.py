"""Whole training runs."""

import gc
import json
import os
import shutil
import weakref

import pytest
import torch
from mmengine.hooks import Hook
from mmseg.registry import HOOKS, MODELS
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch.testing import assert_close

import dalab
from dalab import InputError
from tests.utils.configs import build_tiny_config
from tests.utils.training import inject_failure, read_visible_files

pytestmark = pytest.mark.slow

DATA_SUFFIXES = {".json", ".jsonl", ".ndjson", ".html", ".csv", ".safetensors", ".jpg", ".log", ""}
CLASSIFIER_KEY = "decode_head.conv_seg.weight"


def test_run_learns_and_stores_only_data(trained_run_directory, synthetic_dataset):
    run = trained_run_directory
    scores = json.loads((run / "metrics.json").read_text())
    assert scores["mIoU"] == scores["domains"]["dusk"]["mIoU"] > 18
    assert {path.suffix for path in run.rglob("*.*")} <= DATA_SUFFIXES
    assert (run / "model.safetensors").stat().st_mode == (run / "run.json").stat().st_mode
    assert all(json.loads(line)["step"] for line in (run / "history.jsonl").read_text().splitlines())
    model = build_tiny_config(synthetic_dataset).model
    model.decode_head.num_classes = 8
    MODELS.build(model).load_state_dict(load_file(run / "model.safetensors"))  # strictly, in MMSegmentation
    for checkpoint in (run, run / "model.safetensors", run / "checkpoint.safetensors"):
        report = dalab.test(build_tiny_config(synthetic_dataset), checkpoint)
        assert report.to_json()["mIoU"] == pytest.approx(scores["mIoU"], abs=0.05)


def test_run_logs_to_tensorboard_and_console(synthetic_dataset, tmp_path, capfd):
    options = {
        "visualizer.vis_backends": [dict(type="TensorboardVisBackend")],
        "train_cfg.val_interval": 2,
        "default_hooks.logger.interval": 2,
    }
    dalab.train(build_tiny_config(synthetic_dataset), tmp_path, options)
    events = EventAccumulator(str(next(tmp_path.rglob("events.*")))).Reload()
    for tag in ("train/loss", "train/mix.loss_ce", "train/target.pseudo_weight", "dusk/mIoU"):
        assert [event.step for event in events.Scalars(tag)] == [2, 4]
    assert set(events.Tags()["images"]) == {"train", "dusk"}
    assert (tmp_path / "pictures/step_000004.jpg").exists()
    assert " left" in capfd.readouterr().err
    assert "Step 4: " in next(tmp_path.glob("*/*.log")).read_text()


@pytest.mark.cuda
@pytest.mark.parametrize("precision", ["float32", "float16"])
def test_gpu_run_resumes(synthetic_dataset, tmp_path, precision):
    options = {"default_hooks.checkpoint.interval": 5, "fast.precision": precision, "num_workers": 2}
    config = build_tiny_config(synthetic_dataset, 14, **options)
    dalab.train(config, tmp_path / "expected")
    with pytest.raises(KeyboardInterrupt):
        dalab.train(config, tmp_path / "run", inject_failure("interrupt", 7))
    dalab.train(config, tmp_path / "run", resume=True)
    actual, expected = (
        load_file(tmp_path / name / "model.safetensors")[CLASSIFIER_KEY] for name in ("run", "expected")
    )
    assert (actual - expected).norm() < 0.03 * expected.norm()


@pytest.mark.cuda
def test_deterministic_gpu_runs_repeat_exactly(synthetic_dataset, tmp_path):
    config = build_tiny_config(synthetic_dataset, 10, **{"randomness.deterministic": True})
    runs = [tmp_path / "first", tmp_path / "second"]
    try:
        for run in runs:
            dalab.train(config, run)
    finally:
        torch.use_deterministic_algorithms(False)
    assert_close(*(load_file(run / "model.safetensors") for run in runs), rtol=0, atol=0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lerner.teacher.decay": 0.9}, "'lerner.teacher.decay'. Did you mean 'learner'"),
        ({"train_dataloader.batch_size": 2}, "Use 'streams'"),
        ({"learner.teachr": {}}, "learner.*teachr"),
        ({"learner.teacher.decai": 0.9}, "learner.teacher.*decai"),
        ({"learner.teacher.decay": 99}, "learner.teacher.*decay"),
        ({"learner.teacher": None}, "learner.teacher"),
        ({"learner.objectives.mix.views.blur.sigmas": 1}, "objectives.mix.*views.blur.*sigmas"),
        ({"learner.objectives.mix.type": "Consistancy"}, "objectives.mix.*Consistancy"),
        ({"learner.objectives.mix.stream": "targt"}, "no stream 'targt'"),
        ({"learner.objectives.mix": None}, "streams.target: no objective"),
        ({"learner.objectives.source.stream": "target"}, "streams.target is unlabelled"),
        ({"streams.source.batchsize": 3}, "streams.source.*batchsize.*Did you mean 'batch_size'"),
        ({"streams.target.dataset.labeled": False}, "streams.target.dataset.*Did you mean 'labelled'"),
        ({"streams.source.type": "Streem"}, "streams.source.*Did you mean 'Stream'"),
        ({"default_hooks.logger.type": "ProgresHook"}, "Did you mean 'ProgressHook'"),
        ({"optim_wrapper.optimizer.type": "AdamWW"}, "Did you mean 'AdamW'"),
        ({"param_scheduler": [dict(type="PolyLR", powr=1)]}, "param_scheduler.*Did you mean 'power'"),
        ({"streams.sorce.batch_size": 3}, "streams.sorce"),
        ({"streams.source.dataset.scal": (9, 9)}, "streams.source.dataset.*scal"),
        ({"streams.source.dataset.match": "nothing"}, "streams.source.dataset.*is empty"),
        ({"domains.dusk.images": "/no/such/directory"}, "domains.dusk.*/no/such/directory"),
        ({"classes": ["road", "car"]}, r"\.png holds values of no class"),
        ({"model.decode_head.num_classes": 19}, "19 outputs for 8 classes"),
        ({"model.backbone.dept": 34}, "model.*dept"),
        ({"model.test_cfg.mod": "slide"}, "Did you mean 'mode'"),
        ({"optim_wrapper.optimizer.learning_rate": 1}, "optim_wrapper.*learning_rate"),
        ({"optim_wrapper.paramwise_cfg.custom_keys.haed.lr_mult": 1}, "haed"),
        ({"train_cfg.max_iter": 5}, "train_cfg.*max_iter.*Did you mean 'max_iters'"),
        ({"default_hooks.logger.intervall": 5}, "default_hooks.logger.*intervall.*Did you mean 'interval'"),
        ({"fast.precision": "half"}, "fast.*half"),
        ({"randomness.sed": 1}, "Did you mean 'seed'"),
        ({"streams.target.margins": (15, 120)}, "streams.target.*margins"),
        ({"optim_wrapper.clip_grad": dict(max_nrom=1)}, "optim_wrapper.*max_nrom"),
        ({"model.test_cfg.mode": "slide"}, "stride"),
        ({"model.decode_head.in_channels": [8, 8, 8, 8]}, "trial step failed.*channels"),
        ({"domains.dusk.labelled": False}, "domains.dusk.*labelled"),
        ({"custom_hooks": [dict(type="Absent")]}, "custom_hooks.0.*Absent"),
        ({"default_hooks.checkpoint.type": "CheckpointHook"}, "use SaveHook"),
        ({"load_from": "absent.safetensors"}, "absent.safetensors"),
    ],
)
def test_invalid_option_is_rejected_before_training(synthetic_dataset, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        dalab.train(build_tiny_config(synthetic_dataset), tmp_path, options)
    assert not read_visible_files(tmp_path)


@pytest.mark.parametrize("relation", ["same files", "symlinks", "copies"])
def test_domain_with_training_labels_is_rejected(relation, synthetic_dataset, tmp_path):
    domain = synthetic_dataset / "source"
    if relation != "same files":
        copy_function = shutil.copy if relation == "copies" else os.symlink
        domain = shutil.copytree(domain, tmp_path / "domain", copy_function=copy_function)
    options = {f"domains.dusk.{kind}": str(domain / kind) for kind in ("images", "labels")}
    with pytest.raises(InputError, match=r"both in streams\.source and.* in domains\.dusk"):
        dalab.train(build_tiny_config(synthetic_dataset), tmp_path / "run", options)


def test_load_from_initialises_a_run_that_saves_its_teacher(
    trained_run_directory, synthetic_dataset, tmp_path
):
    options = {"load_from": str(trained_run_directory), "learner.predict_with": "teacher"}
    assert dalab.train(build_tiny_config(synthetic_dataset, 3), tmp_path, options).to_json()["mIoU"] > 15
    saved_weight = load_file(tmp_path / "model.safetensors")[CLASSIFIER_KEY]
    state = load_file(tmp_path / "checkpoint.safetensors")
    assert torch.equal(saved_weight, state[f"learner.teacher.segmentor.{CLASSIFIER_KEY}"])
    assert not torch.equal(saved_weight, state[f"learner.student.{CLASSIFIER_KEY}"])


@pytest.mark.parametrize("options", [{}, {"fast.recompute": True}])
def test_train_frees_weights_and_data(options, synthetic_dataset, tmp_path):
    references = []

    @HOOKS.register_module(force=True)
    class WeakReferenceHook(Hook):
        def after_train(self, runner):
            objects = [runner.batches, runner.visualizer, runner.optim_wrapper, *runner.model.parameters()]
            references.extend(map(weakref.ref, objects))

    config = build_tiny_config(synthetic_dataset, 1, custom_hooks=[dict(type="WeakReferenceHook")])
    gc.disable()
    try:
        dalab.train(config, tmp_path, options)
        assert references
        assert [type(reference()) for reference in references if reference() is not None] == []
    finally:
        gc.enable()
