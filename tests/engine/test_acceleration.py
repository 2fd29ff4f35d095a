"""The options of `fast` that change how a learner runs."""

import pytest
import torch
from safetensors.torch import load_file
from torch.testing import assert_close

import dalab
from dalab.engine.acceleration import accelerate_learner
from dalab.models.acceleration.config import AccelerationConfig
from tests.utils.configs import build_tiny_config
from tests.utils.learners import build_learner


def measure_saved_activation_bytes(recompute):
    learner = build_learner()[0]
    accelerate_learner(learner, AccelerationConfig(recompute=recompute))
    bytes_by_address = {}

    def record_tensor(tensor):
        bytes_by_address[tensor.data_ptr()] = tensor.nbytes
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(record_tensor, lambda tensor: tensor):
        learner.student.backbone(torch.randn(2, 3, 256, 256))
    return sum(bytes_by_address.values())


def test_recompute_saves_fewer_activations():
    assert measure_saved_activation_bytes(True) < 0.75 * measure_saved_activation_bytes(False)


@pytest.mark.slow
def test_compile_traces_the_student_and_keeps_weights_and_keys(synthetic_dataset, tmp_path, monkeypatch):
    graphs = []
    compile_function = torch.compile

    def run_graph_eagerly(graph, example_inputs):  # unlike Inductor, it needs no C++ compiler
        graphs.append(graph)
        return graph.forward

    def compile_eagerly(function, **options):
        return compile_function(function, **options, backend=run_graph_eagerly)

    monkeypatch.setattr(torch, "compile", compile_eagerly)
    options = {
        "model.backbone": dict(num_stages=1, strides=(1,), dilations=(1,), out_indices=(0,)),
        "model.decode_head": dict(in_channels=[16], in_index=[0], dropout_ratio=0.0),
        "fast.precision": "float32",
        "optim_wrapper.optimizer": dict(type="SGD", lr=0.1),
    }
    config = build_tiny_config(synthetic_dataset, 2, **options)
    dalab.train(config, tmp_path / "eager")
    assert not graphs
    try:
        dalab.train(config, tmp_path / "compiled", {"fast.compile": True})
    finally:
        torch._dynamo.reset()
    assert any("conv" in str(node.target) for graph in graphs for node in graph.graph.nodes)
    actual, expected = (load_file(tmp_path / name / "model.safetensors") for name in ("compiled", "eager"))
    assert_close(actual, expected, atol=1e-3, rtol=1e-3)
