"""End-to-end training on video, with dalab's configs and with MMSegmentation's runner."""

import shutil

import pytest
import torch
from mmengine.config import Config
from mmengine.runner import Runner
from safetensors.torch import load_file

import dalab
from dalab.runs.config import get_enabled_entries, get_shipped_config_directory, load_config
from tests.utils.clips import CLASSES, render_drive, write_frames, write_video
from tests.utils.configs import build_tiny_config, strip_downloads
from tests.utils.datasets import CAMVID_ID, render_scene, save_image, write_public_datasets

pytestmark = pytest.mark.slow

TINY_MODEL = strip_downloads(
    Config.fromfile(get_shipped_config_directory() / "_base_/students/tiny.py").model
)


@pytest.fixture(scope="module")
def project_directory(tmp_path_factory, trained_run_directory):
    """The working directory of the manual's video examples, with the datasets in `data`."""
    directory = tmp_path_factory.mktemp("project_directory")
    images, labels = render_drive()
    video = write_video(directory / "videos/c.mp4", images)
    keyframe_labels = write_frames(directory / "keys", labels, 4)
    dalab.propagate(video, keyframe_labels, CLASSES, directory / "work_dirs/propagated")
    dalab.pseudo_label(trained_run_directory, video, directory / "work_dirs/pseudo_labels")
    data = write_public_datasets(directory / "data")
    for index, image in enumerate(images):
        save_image(
            data / f"cityscapes/leftImg8bit_sequence/train/ulm/ulm_000000_{index:06d}_leftImg8bit.png", image
        )
    for labelled in (data / "cityscapes/leftImg8bit/train/ulm").iterdir():
        for index in ("18", "19"):
            name = labelled.name.replace("19", index)
            shutil.copy(labelled, data / "cityscapes/leftImg8bit_sequence/train/ulm" / name)
    for seed, split in enumerate(("train", "val", "test")):
        for suffix, array in zip(("", "annot"), render_scene(seed, CAMVID_ID), strict=True):
            save_image(data / f"camvid/{split}{suffix}/a.png", array)
    return directory


@pytest.mark.parametrize(
    "name", sorted(path.name for path in get_shipped_config_directory().glob("video/*.py"))
)
def test_video_configs_train_and_predict(name, project_directory, tmp_path, monkeypatch):
    monkeypatch.chdir(project_directory)
    monkeypatch.delenv("DALAB_DATA")
    config = load_config(
        f"video/{name}", {"train_cfg.max_iters": 2, "num_workers": 0, "visualizer.vis_backends": []}
    )
    config.model = strip_downloads(config.model)
    for stream in get_enabled_entries(config, "streams").values():
        stream.update(crop_size=(64, 64), margins=(0, 0))
        stream.dataset.scale = None
    for domain in get_enabled_entries(config, "domains").values():
        domain.scale = None
    report = dalab.train(config, tmp_path)
    assert list(report.domains) == list(get_enabled_entries(config, "domains"))
    assert len(dalab.predict(tmp_path, "videos", tmp_path / "predicted", scale=(160, 96))) == 9


def test_worker_count_does_not_change_training_on_uncached_video(
    project_directory, synthetic_dataset, tmp_path, monkeypatch
):
    monkeypatch.setenv("DALAB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("DALAB_CACHE_GB", "0")
    for workers in (0, 2):
        options = {
            "streams.target.dataset.images": str(project_directory / "videos/c.mp4"),
            "num_workers": workers,
        }
        dalab.train(
            build_tiny_config(synthetic_dataset, **options, **{"randomness.deterministic": True}),
            tmp_path / str(workers),
        )
    # Compare tensors and not files, since the order of the metadata varies.
    torch.testing.assert_close(
        *(load_file(tmp_path / f"{n}/model.safetensors") for n in (0, 2)), rtol=0, atol=0
    )


def test_mmseg_runner_trains_on_a_label_set_with_plugins(project_directory, tmp_path):
    def build_dataset_config(*transforms):
        return dict(
            type="BaseSegDataset",
            data_root=str(project_directory / "work_dirs/propagated"),
            data_prefix=dict(img_path="images", seg_map_path="labels"),
            metainfo=dict(classes=CLASSES),
            pipeline=[
                dict(type="LoadImageFromFile"),
                dict(type="LoadAnnotations"),
                *transforms,
                dict(type="PackSegInputs"),
            ],
        )

    config = Config(
        dict(
            default_scope="mmseg",
            randomness=dict(seed=0),
            work_dir=str(tmp_path),
            model=TINY_MODEL,
            train_dataloader=dict(
                dataset=dict(
                    type="ClassUniformDataset",
                    dataset=build_dataset_config(dict(type="RandomCrop", crop_size=64)),
                ),
                sampler=dict(type="InfiniteSampler"),
                batch_size=4,
            ),
            val_dataloader=dict(dataset=build_dataset_config(), sampler=dict(type="DefaultSampler")),
            optim_wrapper=dict(optimizer=dict(type="AdamW", lr=3e-3)),
            train_cfg=dict(by_epoch=False, max_iters=60, val_interval=999),
            val_cfg={},
            val_evaluator=[
                dict(type=name) for name in ("IoUMetric", "BoundaryFScore", "TemporalConsistencyScore")
            ],
            default_hooks=dict(checkpoint=None),
        )
    )
    losses = [
        dict(type="BoundaryRelaxationLoss", until_step=30),
        dict(type="BoundaryAwareLoss", loss_weight=0.1),
    ]
    config.model.decode_head.update(num_classes=len(CLASSES), loss_decode=losses)
    config.model.update(test_cfg=dict(mode="whole"))
    config.model.data_preprocessor.size = (64, 64)
    runner = Runner.from_cfg(config)
    runner.train()
    scores = runner.val()
    assert scores["aAcc"] > 80 and 5 < scores["boundaryF"] < 100 and 40 < scores["TC"] < 100
