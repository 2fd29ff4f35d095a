"""Recipes of several stages."""

import json
import shutil

import numpy as np
import pytest
import torch
from mmengine.config import Config
from PIL import Image
from safetensors.torch import load_file

import dalab
from dalab import InputError
from dalab.datasets import ImportanceSampling, RoadScenes
from dalab.learning import Restyle
from dalab.runs.config import get_shipped_config_directory, load_config
from dalab.runs.run_directory import RunDirectory
from tests.utils.configs import build_tiny_config
from tests.utils.learners import build_learner, build_loader_data, build_step
from tests.utils.training import assert_same_tensors, inject_failure, read_visible_files, train_on_cpu

pytestmark = pytest.mark.slow

INTERRUPT_EACH_STAGE = inject_failure("interrupt", 3, only_from_start=True)  # after its first checkpoint


def build_recipe(dataset, method, **options):
    config = build_tiny_config(
        dataset, 4, **{"default_hooks.checkpoint.interval": 2, "streams.target.dataset.subset": 3}
    )
    for key, value in Config.fromfile(get_shipped_config_directory() / f"_base_/methods/{method}.py").items():
        config[key] = value
    return load_config(config, options)


def build_segan_recipe(dataset):
    options = {
        "stages.source": None,
        "stages.adapt.load_from": "@guide",
        "stages.style.learner.objectives.style.channels": 4,
        "stages.adapt.learner.objectives.target.regularizers.auxiliary": None,
        "stages.self_training.streams.target.dataset.scale": None,
    }
    return build_recipe(dataset, "segan", **options)


@pytest.fixture(scope="module")
def recipe(synthetic_dataset):
    return build_segan_recipe(synthetic_dataset)


@pytest.fixture(scope="module")
def finished_run(recipe, tmp_path_factory):
    directory = tmp_path_factory.mktemp("segan")
    train_on_cpu(recipe, directory)
    return directory


@pytest.fixture
def run(finished_run, tmp_path):
    return shutil.copytree(finished_run, tmp_path / "run")


def test_recipe_stores_a_model_and_each_stage(finished_run, recipe, synthetic_dataset, tmp_path):
    stages = finished_run / "stages"
    assert sorted(path.name for path in stages.iterdir()) == ["adapt", "guide", "labels", "style"]
    assert len(list((stages / "labels/labels").iterdir())) == 3
    expected_score = json.loads((finished_run / "metrics.json").read_text())["mIoU"]
    assert dalab.test(recipe, finished_run).to_json()["mIoU"] == pytest.approx(expected_score, abs=0.05)
    assert len(dalab.predict(finished_run, synthetic_dataset / "val/images", tmp_path)) == 5
    checkpoint = load_file(stages / "adapt/checkpoint.safetensors")
    assert any("discriminator" in key and key.endswith(":exp_avg") for key in checkpoint)
    stage_seconds = [json.loads(path.read_text())["seconds"] for path in finished_run.rglob("usage.json")]
    assert dalab.compare(finished_run).groups[0].seconds == pytest.approx(sum(stage_seconds))


def test_recipe_resumes_exactly_inside_every_stage(finished_run, recipe, tmp_path):
    for _ in range(4):
        with pytest.raises(KeyboardInterrupt):
            train_on_cpu(recipe, tmp_path, INTERRUPT_EACH_STAGE, resume=True)
    train_on_cpu(recipe, tmp_path, resume=True)
    assert_same_tensors(tmp_path, finished_run)
    assert json.loads((tmp_path / "usage.json").read_text())["steps"] == 4


def test_recipe_never_mixes_old_and_new_stages(run, recipe, synthetic_dataset):
    expected_files = read_visible_files(run)
    other_source = {
        f"streams.source.dataset.{kind}": str(synthetic_dataset / "target" / kind)
        for kind in ("images", "labels")
    }
    for options, arguments, message in (
        ({}, {}, "already holds a run"),
        ({"stages.guide.train_cfg.max_iters": 6}, dict(resume=True), "later stages used its result"),
        ({"stages.labels.label.flip": False}, dict(resume=True), "other flip"),
        (other_source, dict(resume=True), r"stages\.guide.*content of streams\.source has changed"),
        ({"param_scheduler": []}, dict(overwrite=True), r"stages\.style\.param_scheduler"),
        ({"stages.adapt.load_from": "@gide"}, dict(overwrite=True), "Did you mean 'guide'"),
        ({"stages.labels.label.zoom": 1}, dict(overwrite=True), "'zoom'. Did you mean 'zooms'"),
        ({"stages.self_training.learner.objectives.target.wieght": 1}, dict(overwrite=True), "wieght"),
        ({"streams.source.batch_size": 0}, dict(overwrite=True), "batch_size"),
    ):
        with pytest.raises(InputError, match=message):
            dalab.train(recipe, run, options, **arguments)
    assert read_visible_files(run) == expected_files
    for path in run.rglob("model.safetensors"):
        path.touch()  # as after a copy that does not preserve times
    (run / "stages/guide/checkpoint.safetensors").unlink()
    assert dalab.train(recipe, run, resume=True).domains


def test_replacing_recipe_keeps_old_stages_until_it_has_finished(run, finished_run, recipe):
    expected_files = read_visible_files(run)
    with pytest.raises(KeyboardInterrupt):
        train_on_cpu(recipe, run, {"randomness.seed": 1, **INTERRUPT_EACH_STAGE}, overwrite=True)
    assert read_visible_files(run) == expected_files
    train_on_cpu(recipe, run, {"randomness.seed": 1}, resume=True)
    files = read_visible_files(run)
    assert files.keys() >= {name for name in expected_files if "/." not in name}
    assert all(
        files[name] != expected_files[name] for name in files if name.endswith("checkpoint.safetensors")
    )
    assert not any(b"staging" in content for name, content in files.items() if name.endswith("run.json"))
    train_on_cpu(recipe, run, {"randomness.seed": 1}, resume=True)
    assert dalab.compare([finished_run, run]).groups[0].seeds == [0, 1]


def test_overwrite_removes_old_stages_but_not_corrected_or_added_labels(run, synthetic_dataset):
    config = build_tiny_config(synthetic_dataset, 1)
    label_path = min((run / "stages/labels/labels").iterdir())
    original_content = label_path.read_bytes()
    label_path.write_bytes(b"corrected")
    with pytest.raises(InputError, match=f"{label_path.name} was edited"):
        dalab.train(config, run, overwrite=True)
    added_path = label_path.rename(label_path.with_name("added.png"))
    label_path.write_bytes(original_content)
    dalab.train(config, run, overwrite=True)
    assert [path for path in (run / "stages").rglob("*") if path.is_file()] == [added_path]


def test_overwrite_keeps_the_label_stage_that_the_new_run_trains_on(run, synthetic_dataset):
    label_set = run / "stages/labels"
    expected_files = read_visible_files(label_set)
    options = {f"streams.source.dataset.{kind}": str(label_set / kind) for kind in ("images", "labels")}
    dalab.train(build_tiny_config(synthetic_dataset, 1), run, options, overwrite=True)
    assert list((run / "stages").iterdir()) == [label_set]
    assert read_visible_files(label_set) == expected_files


def test_overwrite_backs_up_labels_of_a_recipe_without_records(run, synthetic_dataset):
    for record_directory in list(run.rglob(".dalab")):
        shutil.rmtree(record_directory)
    min((run / "stages/labels/labels").iterdir()).write_bytes(b"corrected")
    dalab.train(build_tiny_config(synthetic_dataset, 1), run, overwrite=True)
    assert not (run / "stages").exists()
    assert b"corrected" in [path.read_bytes() for path in run.glob(".dalab/backup-1/stages/labels/labels/*")]


def test_label_stage_rejects_depth_before_training(synthetic_dataset, tmp_path):
    config = build_recipe(synthetic_dataset, "sac")
    config.model.backbone = dict(type="EarlyFusion", encoder=config.model.backbone)
    config.model.data_preprocessor.type = "RGBDPreProcessor"
    for dataset in (*(stream.dataset for stream in config.streams.values()), config.domains.dusk):
        dataset.depth = False
    with pytest.raises(InputError, match="cannot label with an RGB-D model"):
        dalab.train(config, tmp_path)
    assert not list(tmp_path.rglob("*.safetensors"))


def test_style_stage_serves_as_a_restyle_view(finished_run):
    step = build_step(build_learner()[0], build_loader_data(range(8), (50, 70)))
    view = Restyle(str(finished_run / "stages/style"))
    view.attach(step.student, [])
    batch = step.batches["source"]
    restyled_batch = view(batch, step)
    assert 0 < (restyled_batch.image != batch.image).flatten(1).any(1).sum() < 8
    assert torch.equal(restyled_batch.label, batch.label)
    with pytest.raises(InputError, match="StyleTransfer"):
        Restyle(str(finished_run)).attach(step.student, [])


def test_importance_sampling_follows_predicted_pixel_counts(
    trained_run_directory, synthetic_dataset, tmp_path
):
    images = synthetic_dataset / "target/images"
    dalab.pseudo_label(trained_run_directory, images, tmp_path, dense=True, radius=0, overlay=False)
    dataset = RoadScenes(RunDirectory(trained_run_directory).read()[1], images=images, labelled=False)
    sampler = ImportanceSampling(dataset, str(tmp_path))
    generator = np.random.default_rng(0)
    labels = np.stack([Image.open(tmp_path / f"labels/{frame.name}.png") for frame in dataset.frames])
    class_indices = np.unique(labels)
    for offset, class_index in enumerate(class_indices):
        pixel_counts = (labels == class_index).sum((1, 2))
        sample_indices = range(offset, 1500 * len(class_indices), len(class_indices))
        frame_indices = [sampler.draw_frame((0,), index, generator)[0] for index in sample_indices]
        expected = 0.25 / 12 + 0.75 * pixel_counts / pixel_counts.sum()
        assert np.bincount(frame_indices, minlength=12) / 1500 == pytest.approx(expected, abs=0.04)


def test_ensemble_labels_with_mean_confidence(
    trained_run_directory, finished_run, synthetic_dataset, tmp_path
):
    def compute_confidence(name, models):
        images = synthetic_dataset / "val/images"
        dalab.pseudo_label(models, images, tmp_path / name, dense=True, radius=0, overlay=False)
        return np.stack(
            [Image.open(path) for path in sorted((tmp_path / name / "confidence").iterdir())]
        ).astype(int)

    strong = compute_confidence("strong", trained_run_directory)
    weak = compute_confidence("weak", finished_run)
    ensemble = compute_confidence("ensemble", [trained_run_directory, finished_run])
    assert (ensemble <= (strong + weak) / 2 + 4).all()
    assert (ensemble >= strong / 2 - 4).all()
    assert ensemble.mean() < strong.mean() - 10
