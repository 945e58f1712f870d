"""Graphs that run only some of the views."""

import numpy as np
import pytest

from frozenread import Reader, paths
from frozenread.inference import view_graphs
from frozenread.inference.cpu import CpuGraph
from frozenread.reading.reference_inputs import make_reference_inputs
from tests.support.models import write_model


@pytest.mark.parametrize("views", [range(1), range(1, 3)])
@pytest.mark.parametrize("name", ["int8.onnx", "float32.onnx"])
def test_selected_views_of_the_bundled_model_equal_those_of_its_whole_graph(name, views):
    graph = CpuGraph(paths.MODEL / name)
    inputs, _ = make_reference_inputs(Reader(device="cpu").model, graph)
    actual, expected = graph.select_views(views).run(inputs), graph.run(inputs)
    assert np.allclose(actual[:, views], expected[:, views], atol=1e-4)
    assert not np.allclose(actual, expected, atol=1e-4)


def test_a_graph_without_a_stack_of_views_has_no_selection(tmp_path):
    assert CpuGraph(write_model(tmp_path / "dark") / "float32.onnx").select_views(range(1)) is None


def test_a_derived_graph_that_gives_other_values_is_not_used(monkeypatch):
    derive_view_graph = view_graphs.derive_view_graph
    monkeypatch.setattr(view_graphs, "derive_view_graph", lambda graph, _: derive_view_graph(graph, range(1, 2)))
    assert CpuGraph(paths.MODEL / "int8.onnx").select_views(range(1)) is None
