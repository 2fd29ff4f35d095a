"""The selection of nodes for int8 quantisation."""

import pytest

from dalab.deployment import int8

onnx = pytest.importorskip("onnx")


def test_residual_additions_of_a_transformer_are_not_quantised():
    edges = [
        ("Conv", "a", "b"),
        ("Add", "b", "c"),
        ("MatMul", "c", "d"),
        ("Add", "d", "e"),
        ("Add", "e", "f"),
    ]
    nodes = [
        onnx.helper.make_node(op_type, [input_name, "weight"], [output_name], output_name)
        for op_type, input_name, output_name in edges
    ]
    model_proto = onnx.helper.make_model(onnx.helper.make_graph(nodes, "", [], []))
    assert int8._select_nodes_to_quantise(model_proto) == ["b", "c"]
