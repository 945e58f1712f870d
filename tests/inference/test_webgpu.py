"""The bundled model through the real plug-in."""

import json
import subprocess
import sys

import numpy as np
import onnx
import pytest
from PIL import Image

from frozenread import Frame, Reader, paths
from frozenread.frames.formats.writer import write_frame
from frozenread.frames.practice import load_practice_frame
from frozenread.inference.gpu_process import GpuGraph
from frozenread.inference.providers import WEBGPU, Gpu
from frozenread.labels.raster import CANCER
from frozenread.models.loader import load_model
from tests.support.gpus import use_webgpu


@pytest.fixture
def frame(monkeypatch, tmp_path):
    use_webgpu(monkeypatch, tmp_path)
    frame = Frame(load_practice_frame().pixels, 0.5)
    write_frame(tmp_path / "field.tif", frame)
    return frame


def read_frame(directory, *options):
    command = [sys.executable, "-P", "-m", "frozenread", "read", "field.tif", "--out", "out", "--json", *options]
    return subprocess.run(command, cwd=directory, capture_output=True, text=True, timeout=600)


def test_only_arithmetic_on_shapes_is_left_to_the_cpu(frame):
    path = paths.MODEL / load_model(paths.MODEL).manifest.graphs.float32
    graph = onnx.load(path).graph
    # Whatever the inputs' values reach: the stain steps, the network, and all that follows it.
    reached, working = {given.name for given in graph.input}, set()
    for node in graph.node:
        if node.op_type != "Shape" and reached.intersection(node.input):
            reached.update(node.output)
            working.add(node.name)
    assert {"Log", "MatMul", "Exp", "Conv"} <= {node.op_type for node in graph.node if node.name in working}

    left = GpuGraph(Gpu(WEBGPU, "WebGPU"), path).cpu_nodes
    assert not working.intersection(left)
    # Nodes that ONNX Runtime made itself have new names.
    assert left and set(left.values()) <= {"Shape", "Cast", "Slice", "Gather", "Concat", "Squeeze", "Unsqueeze", "Mul"}


def test_the_gpu_gives_the_cpus_mask(frame, tmp_path):
    (tmp_path / "numpy.py").write_text("raise SystemExit")  # a user's own file, in the folder that they work in
    done = read_frame(tmp_path, "--device", "gpu")
    assert (done.returncode, done.stderr) == (0, "")
    (summary,) = json.loads(done.stdout)
    assert summary["device"].startswith("gpu: ") and summary["device"].endswith("(WebGPU)")
    on_cpu = Reader(device="cpu").read(frame)
    on_gpu = np.asarray(Image.open(tmp_path / "out/field.mask.png")) == CANCER
    assert 0.1 < on_gpu.mean() < 0.9
    # Dice, since benign area does not raise it. The GPU runs the float32 graph and the CPU the int8 one.
    assert 2 * (on_gpu & on_cpu.mask).sum() / (on_gpu.sum() + on_cpu.mask.sum()) >= 0.98
    assert summary["verdict"] == on_cpu.verdict


@pytest.mark.skipif(sys.platform != "linux", reason="needs a GPU that is reached through Vulkan")
def test_a_listed_gpu_with_no_driver_falls_back_under_auto_and_is_an_error_under_gpu(frame, tmp_path, monkeypatch):
    monkeypatch.setenv("VK_ICD_FILENAMES", str(tmp_path / "gone.json"))
    done = read_frame(tmp_path)
    assert done.returncode == 0 and json.loads(done.stdout)[0]["device"] == "cpu"
    assert done.stderr.endswith("(WebGPU), failed. Frames are read on the CPU instead.\n")
    done = read_frame(tmp_path, "--device", "gpu")
    assert (done.returncode, done.stdout) == (1, "") and done.stderr.endswith("failed. Choose cpu or auto.\n")
