"""The commands from end to end."""

import json
import subprocess
import sys
import zipfile
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from mmseg.registry import MODELS
from PIL import Image

import dalab
from dalab import InputError
from dalab.datasets import RoadScenes, scenes
from tests.utils.configs import build_tiny_config
from tests.utils.datasets import save_image, write_public_datasets
from tests.utils.stored_runs import copy_run_with_change

pytestmark = pytest.mark.slow

CUSTOM_BACKBONE = """
from mmseg.models import ResNet
from mmseg.registry import MODELS


@MODELS.register_module()
class CustomBackbone(ResNet):
    pass
"""


@pytest.fixture
def config_path(synthetic_dataset, tmp_path):
    path = tmp_path / "tiny.json"
    path.write_text(json.dumps(build_tiny_config(synthetic_dataset).to_dict()))
    return path


def read_stored_config(run_directory):
    return json.loads((run_directory / "run.json").read_text())["config"]


def test_help_does_not_import_torch():
    code = "import sys, dalab_cli\ntry: dalab_cli.main('train', '--help')\n"
    code += "finally: assert 'torch' not in sys.modules"
    process = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, cwd=Path(__file__).parents[2]
    )
    assert process.returncode == 0
    assert "--cfg-options" in process.stdout


def test_train_accepts_the_flags_of_mmsegmentation(run_cli, config_path, tmp_path):
    options = ["--cfg-options", "train_cfg.max_iters=2", "streams.source.zoom=(0.5,2.0)", "randomness.seed=3"]
    flags = ["--amp", "--resume", "--launcher", "none", "--work-dir", tmp_path / "run"]
    status, output = run_cli("train", config_path, *options, *flags)
    stored_config = read_stored_config(tmp_path / "run")
    assert status == 0
    assert "frequency-weighted IoU" in output
    assert stored_config["randomness"]["seed"] == 3
    assert stored_config["streams"]["source"]["zoom"] == [0.5, 2]
    message, _ = run_cli("train", config_path, "--work-dir", tmp_path / "run")
    assert "already holds a run" in message and "--overwrite" in message
    assert "no config file" in run_cli("train", "absent.py")[0]


def test_no_amp_overrides_the_precision_of_the_config(run_cli, config_path, tmp_path):
    config = json.loads(config_path.read_text())
    config_path.write_text(json.dumps({**config, "fast": {"precision": "bfloat16"}}))
    output_types = set()

    def record_output_type(module, inputs, output):
        if isinstance(module, torch.nn.Conv2d):
            output_types.add(output.dtype)

    for flags, expected_type in (([], torch.bfloat16), (["--no-amp"], torch.float32)):
        output_types.clear()
        arguments = ["--work-dir", tmp_path / f"run{len(flags)}", "--cfg-options", "train_cfg.max_iters=1"]
        with torch.nn.modules.module.register_module_forward_hook(record_output_type):
            assert run_cli("train", config_path, *flags, *arguments)[0] == 0
        assert output_types == {expected_type}


def test_custom_import_registers_the_types_of_a_stored_model(
    run_cli, trained_run_directory, synthetic_dataset, tmp_path, monkeypatch
):
    run_directory = copy_run_with_change(
        trained_run_directory,
        tmp_path / "run",
        lambda stored: stored["config"]["model"]["backbone"].update(type="CustomBackbone"),
    )
    (tmp_path / "custom_types.py").write_text(CUSTOM_BACKBONE)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(MODELS, "_module_dict", dict(MODELS.module_dict))
    command = ("predict", run_directory, synthetic_dataset / "val/images", "--out", "predictions")
    assert "CustomBackbone" in run_cli(*command)[0]
    assert "--custom-import absent_module" in run_cli(*command, "--custom-import", "absent_module")[0]
    assert run_cli(*command, "--custom-import", "custom_types")[0] == 0
    assert len(list(Path("predictions/labels").iterdir())) == 5


def test_predict_then_score_agrees_with_test(
    run_cli, config_path, trained_run_directory, synthetic_dataset, tmp_path
):
    predict_command = ("predict", trained_run_directory, synthetic_dataset / "val/images", "--out", tmp_path)
    assert run_cli("test", config_path, trained_run_directory, "--work-dir", tmp_path)[0] == 0
    assert run_cli(*predict_command)[0] == 0
    (tmp_path / "classes.txt").write_text("\n".join(scenes.CLASSES))
    arguments = [tmp_path / "labels", synthetic_dataset / "val/labels", "--classes", tmp_path / "classes.txt"]
    assert run_cli("score", *arguments, "--json", tmp_path / "files.json")[0] == 0
    test_scores = json.loads((tmp_path / "scores.json").read_text())
    file_scores = json.loads((tmp_path / "files.json").read_text())
    assert test_scores["IoU"] == file_scores["IoU"]
    assert (tmp_path / "scores.csv").exists()
    assert "exists" in run_cli(*predict_command)[0]


def test_predictions_are_scored_by_class_name(trained_run_directory, synthetic_dataset, tmp_path):
    sorted_names = sorted(scenes.CLASSES)
    sorted_ids = np.array([sorted_names.index(name) for name in scenes.CLASSES], np.uint8)
    for path in (synthetic_dataset / "val/labels").iterdir():
        save_image(tmp_path / "sorted" / path.name, sorted_ids[np.asarray(Image.open(path))])
    dalab.predict(trained_run_directory, synthetic_dataset / "val/images", tmp_path / "output")
    expected = dalab.score(tmp_path / "output", synthetic_dataset / "val/labels", scenes.CLASSES)
    actual = dalab.score(tmp_path / "output/labels", tmp_path / "sorted", sorted_names)
    assert actual.to_json()["IoU"] == expected.to_json()["IoU"]
    renamed = ["house" if name == "building" else name for name in scenes.CLASSES]
    with pytest.warns(UserWarning, match="not in the class set, so ignored: building"):
        RoadScenes(renamed, images=synthetic_dataset / "val/images", labels=tmp_path / "output")


def test_batched_prediction_matches_single_frames(trained_run_directory, tmp_path):
    generator = np.random.default_rng(0)
    images = []
    for index in range(40):
        size = (128, 64) if index < 34 else [(96, 48), (64, 80), (1024, 520)][generator.integers(3)]
        images.append(cv2.resize(scenes.render(index % 7, "dusk", (128, 64)).image, size))
        save_image(tmp_path / f"images/{index}.png", images[-1])
    model = dalab.load(trained_run_directory)
    paths = dalab.predict(trained_run_directory, tmp_path / "images", tmp_path)
    for image, path in zip(images, paths, strict=True):
        agreement = (np.asarray(Image.open(path)) == model.predict(image)).mean()
        assert agreement > 0.995  # tied logits may round differently


def test_test_writes_a_cityscapes_submission(synthetic_dataset, tmp_path):
    root = str(write_public_datasets(tmp_path) / "cityscapes")
    config = build_tiny_config(synthetic_dataset, 1, classes="cityscapes")
    config.domains = dict(cityscapes=dict(name="cityscapes", split="val", root=root, scale=(96, 48)))
    dalab.train(config, tmp_path / "run")
    with pytest.warns(UserWarning, match="1525"):
        dalab.test(config, tmp_path / "run", submission=tmp_path / "test.zip")
    with zipfile.ZipFile(tmp_path / "test.zip") as archive:
        assert [Image.open(archive.open(name)).size for name in archive.namelist()] == [(128, 64)] * 4
    with pytest.raises(InputError, match="other classes"):
        dalab.test(build_tiny_config(synthetic_dataset), tmp_path / "run")


def test_predict_names_outputs_after_images_and_video_frames(trained_run_directory, tmp_path):
    av = pytest.importorskip("av")
    images = [scenes.render(7, "dusk", (128, 64), frame=8 * index).image for index in range(3)]
    source = tmp_path / "input"
    save_image(source / "a/b.JPG", images[0][:51, :77])
    save_image(source / "still.png", images[2])
    with av.open(str(source / "c.mkv"), "w") as container:
        stream = container.add_stream("ffv1", rate=10, width=128, height=64, pix_fmt="bgr0")
        for image in images:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, format="rgb24")))
        container.mux(stream.encode())
    (source / "broken.mp4").write_text("not a video")
    with pytest.raises(InputError, match=r"broken\.mp4"):
        dalab.predict(trained_run_directory, source, tmp_path / "output")
    label_directory = tmp_path / "output/labels"
    labels = {
        str(path.relative_to(label_directory)): Image.open(path) for path in label_directory.rglob("*.png")
    }
    assert set(labels) == {"a/b.png", "still.png", "c/000000.png", "c/000001.png", "c/000002.png"}
    assert (labels["a/b.png"].size, labels["a/b.png"].mode) == ((77, 51), "P")
    assert np.array_equal(labels["c/000002.png"], labels["still.png"])
    assert not np.array_equal(labels["c/000000.png"], labels["still.png"])
    save_image(source / "a/b.png", images[0])
    with pytest.raises(InputError, match="both have the name 'a/b'"):
        dalab.predict(trained_run_directory, source, tmp_path / "other")


@pytest.mark.parametrize("first_output", [".", "first"])
def test_predictions_inside_the_input_are_not_read_as_frames(trained_run_directory, tmp_path, first_output):
    save_image(tmp_path / "a.png", scenes.render(7, "dusk", (128, 64)).image)
    dalab.predict(trained_run_directory, tmp_path, tmp_path / first_output)
    paths = dalab.predict(trained_run_directory, tmp_path, tmp_path / "second")
    assert paths == [tmp_path / "second/labels/a.png"]
    assert [frame.name for frame in RoadScenes("camvid", images=tmp_path, labelled=False).frames] == ["a"]
    report = dalab.score(tmp_path / "second", tmp_path / first_output / "labels", scenes.CLASSES)
    assert report.to_json()["mIoU"] == 100


def test_demo_runs_and_refuses_a_directory_with_other_content(run_cli, tmp_path, monkeypatch):
    module = sys.modules["dalab.apis.demo"]
    monkeypatch.setattr(
        module,
        "DEMO_DATASETS",
        {name: (look, seeds[:4]) for name, (look, seeds) in module.DEMO_DATASETS.items()},
    )
    status, output = run_cli("demo", "--out", tmp_path / "demo", "--steps", 2)
    assert status == 0 and "adapted" in output
    assert Image.open(tmp_path / "demo/comparison.png").width > 1000
    assert "something other than a demo" in run_cli("demo", "--out", tmp_path)[0]
