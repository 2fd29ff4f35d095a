"""`dalab export`, and exported files as the model of other commands."""

import hashlib
import json
import shutil

import numpy as np
import pytest
import torch

import dalab
from dalab import InputError
from dalab.deployment import onnx_export, parity
from dalab.inference import runtimes
from dalab.inference.onnx_model import OnnxModel, OnnxPredictor
from dalab.io.classes import ClassSet
from dalab.io.images import read_image
from tests.utils.clips import read_all_images
from tests.utils.configs import PARAMETER_COUNTS, build_small_student
from tests.utils.datasets import save_image
from tests.utils.untrained_runs import write_untrained_run

onnx = pytest.importorskip("onnx")
pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def export_report(trained_run_directory, tmp_path_factory):
    return dalab.export(trained_run_directory, tmp_path_factory.mktemp("export") / "model.onnx")


@pytest.fixture
def traced_graph(export_report, monkeypatch):
    """The trained run's graph, which `dalab.export` then uses without tracing again."""
    model_proto = onnx.load(export_report.path)
    monkeypatch.setattr(onnx_export, "trace_predictor", lambda *_: model_proto)
    return model_proto


@pytest.fixture
def validation_image(synthetic_dataset):
    return read_image(min((synthetic_dataset / "val/images").iterdir()))


def test_file_predicts_the_original_labels_without_dalab(
    export_report, trained_run_directory, validation_image
):
    import onnxruntime

    session = onnxruntime.InferenceSession(export_report.path)
    image = validation_image[:51, :99]
    original = dalab.load(trained_run_directory)
    original.predictor.dtype = torch.float32
    labels = session.run(["labels"], {"image": np.array(image[None])})[0][0]
    assert (labels == original.predict(image)).mean() > 0.999
    assert len(np.unique(labels)) > 2
    assert json.loads(session.get_modelmeta().custom_metadata_map["class_names"]) == original.classes.names
    assert export_report.size is None
    assert export_report.unchanged["onnxruntime"] > 99.9


def test_file_records_the_weights_hash_and_no_local_path(
    export_report, trained_run_directory, synthetic_dataset
):
    expected_hash = hashlib.sha256((trained_run_directory / "model.safetensors").read_bytes()).hexdigest()
    assert OnnxModel(export_report.path).metadata.model_hash == expected_hash
    content = export_report.path.read_bytes()
    assert b"site-packages" not in content
    assert str(synthetic_dataset).encode() not in content


@pytest.mark.parametrize("runtime", ["onnxruntime", "openvino"])
def test_commands_accept_the_file_as_a_model(
    runtime, export_report, trained_run_directory, synthetic_dataset, tmp_path, run_cli
):
    images = synthetic_dataset / "val/images"
    dalab.predict(trained_run_directory, images, tmp_path / "original")
    arguments = [export_report.path, images, "--runtime", runtime]
    assert run_cli("predict", *arguments, "--out", tmp_path / "predictions")[0] == 0
    flags = ["--dense", "--no-overlay", "--radius", 0]
    assert run_cli("pseudo-label", *arguments, "--out", tmp_path / "label_set", *flags)[0] == 0
    expected = read_all_images(tmp_path / "original/labels")
    assert (read_all_images(tmp_path / "predictions/labels") == expected).mean() > 0.99
    assert (read_all_images(tmp_path / "label_set/labels") == expected).mean() > 0.95


@pytest.mark.parametrize("name", PARAMETER_COUNTS)
def test_every_shipped_network_exports(name, validation_image, tmp_path):
    run = write_untrained_run(tmp_path / "run", build_small_student(name), ClassSet(["a", "b"], ids=[3, 7]))
    image = validation_image[:53, :75]
    report = dalab.export(
        run, tmp_path / "model.onnx", save_image(tmp_path / "odd.png", image), fixed_size=True
    )
    assert report.size == (53, 75)
    assert report.unchanged["onnxruntime"] > 99.5
    assert set(np.unique(dalab.load(report.path, runtime="onnxruntime").predict(image))) <= {3, 7}


def test_sliding_window_model_gets_a_fixed_input_size(synthetic_dataset, tmp_path):
    test_cfg = dict(mode="slide", crop_size=(64, 64), stride=(64, 64))
    model_config = dict(build_small_student("tiny"), test_cfg=test_cfg)
    run = write_untrained_run(tmp_path / "run", model_config, ClassSet(["a", "b"]))
    report = dalab.export(run, tmp_path / "model.onnx", synthetic_dataset / "val/images")
    model = dalab.load(report.path)
    assert report.size == (64, 128)
    assert model.predict(np.zeros((100, 204, 3), np.uint8)).shape == (100, 204)
    with pytest.raises(InputError, match="aspect ratio of 128x64, not 64x128"):
        model.predict(np.zeros((128, 64, 3), np.uint8))
    for name, shape in (("a", (128, 64, 3)), ("b", (64, 128, 3))):
        save_image(tmp_path / f"mixed/{name}.png", np.zeros(shape, np.uint8))
    with pytest.raises(InputError, match=r"a\.png: .* takes frames with the aspect ratio"):
        dalab.predict(report.path, tmp_path / "mixed", tmp_path / "output")
    assert (tmp_path / "output/labels/b.png").exists()
    with pytest.raises(InputError, match="fixed input size"):
        dalab.load(report.path, schedule="regions")


def test_failed_parity_check_leaves_no_file(traced_graph, trained_run_directory, tmp_path):
    graph = traced_graph.graph
    weight_name = next(node.input[1] for node in graph.node if node.op_type == "Conv")
    weight = next(initializer for initializer in graph.initializer if initializer.name == weight_name)
    swapped_channels = np.flip(onnx.numpy_helper.to_array(weight), 1)  # RGB to BGR
    weight.CopyFrom(onnx.numpy_helper.from_array(swapped_channels, weight_name))
    with pytest.raises(InputError, match="differ from the original's"):
        dalab.export(trained_run_directory, tmp_path / "model.onnx", fixed_size=True)
    assert not list(tmp_path.iterdir())


def test_export_starts_each_runtime_once(traced_graph, trained_run_directory, tmp_path, monkeypatch):
    started_runtimes = []

    def build_recorded_predictor(model, runtime):
        started_runtimes.append(runtime)
        return OnnxPredictor(model, runtime)

    monkeypatch.setattr("dalab.inference.onnx_model.OnnxPredictor", build_recorded_predictor)
    dalab.export(trained_run_directory, tmp_path / "model.onnx", fixed_size=True)
    assert started_runtimes == runtimes.list_installed_runtimes()


def test_export_disables_bfloat16_below_agreement_threshold(
    traced_graph, trained_run_directory, tmp_path, monkeypatch
):
    monkeypatch.setattr(parity.ExportReport, "tolerates_bfloat16", False)
    path = dalab.export(trained_run_directory, tmp_path / "model.onnx", fixed_size=True).path
    assert runtimes.get_default_runtime(allow_bfloat16=True) == "openvino"
    assert dalab.load(path).predictor.runtime == "openvino-float32"


def test_int8_file_is_smaller_and_reports_its_loss(
    traced_graph, export_report, trained_run_directory, tmp_path
):
    report = dalab.export(trained_run_directory, tmp_path / "model.onnx", int8=True, fixed_size=True)
    tensors = map(onnx.numpy_helper.to_array, onnx.load(report.path).graph.initializer)
    max_weight = max(np.abs(tensor.astype(int)).max() for tensor in tensors if tensor.dtype == np.int8)
    assert 2 * 255 * max_weight < 2**15  # AVX2 adds two products of 8-bit activations in 16 bits
    assert report.path.stat().st_size < export_report.path.stat().st_size / 2
    assert all(90 < report.unchanged[runtime] < 100 for runtime in runtimes.RUNTIMES)


def test_export_rejects_invalid_arguments(export_report, trained_run_directory, tmp_path, run_cli):
    message, _ = run_cli("export", trained_run_directory, "--onnx", export_report.path)
    assert "exists. Replace it with --overwrite" in message
    weights_path = trained_run_directory / "model.safetensors"
    assert (
        "ends in .onnx" in run_cli("export", trained_run_directory, "--onnx", weights_path, "--overwrite")[0]
    )
    assert (
        "must be a run directory"
        in run_cli("export", export_report.path, "--onnx", tmp_path / "model.onnx")[0]
    )
    moved_run = shutil.copytree(trained_run_directory, tmp_path / "moved")
    (moved_run / "run.json").write_text((moved_run / "run.json").read_text().replace("/target/", "/missing/"))
    assert "--frames" in run_cli("export", moved_run, "--onnx", tmp_path / "model.onnx")[0]


def test_profile_of_the_file_counts_the_original_parameters(export_report, monkeypatch):
    monkeypatch.setattr("dalab.deployment.profiling.TIMED_SECONDS", 0)
    expected = dalab.profile("tiny", (64, 64)).parameters
    assert dalab.profile(export_report.path, (64, 64)).parameters == pytest.approx(expected, rel=0.02)
