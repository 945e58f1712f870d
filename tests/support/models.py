"""Real model folders with a graph of a few nodes, for which dark is cancer."""

import onnx

from frozenread.models.loader import compute_file_hash, save_manifest
from frozenread.models.manifest import Graphs, ModelManifest, Tiling, Windows
from frozenread.tissue.stains import StainProfile

TARGET = StainProfile(((0.65, 0.704, 0.286), (0.072, 0.99, 0.105)), (1.9, 1.0))
PAPER = {
    "protocol": "windows",
    "tiling": None,
    "windows": Windows(min_votes=(8, 8, 8)),
    "native_scale": True,
    "every_pixel": True,
    "takes_stored_views": True,
}
"""The manifest fields of the paper's recipes."""

# Each view is the red of its own three channels; three channels serve all views.
_GRAPH = """
<ir_version: 9, opset_import: ["": 18]>
dark (uint8[n, h, w, c] pixels, float[n, 3] white, float[n, 4, 3] unmixing, float[n, 6, 2] mixing)
    => (float[n, v, h, w] cancer) <int64[{views}] reds = {{{reds}}}, float dark = {{150}}> {{
    levels = Cast<to = 1>(pixels)
    channels = Transpose<perm = [0, 3, 1, 2]>(levels)
    repeated = Concat<axis = 1>(channels, channels, channels)
    red = Gather<axis = 1>(repeated, reds)
    darkness = Sub(dark, red)
    cancer = Sigmoid(darkness)
}}
"""


def write_model(directory, **fields):
    """Cancer is where red is under 150. Keywords replace the manifest's fields."""
    directory.mkdir(parents=True)
    views = fields.get("views", 3)
    graph = _GRAPH.format(views=views, reds=",".join(str(3 * view) for view in range(views)))
    onnx.save(onnx.parser.parse_model(graph), directory / "float32.onnx")
    usual = {
        "name": directory.name,
        "looks_for": "dark tissue",
        "limits": ("A toy.",),
        "um_per_px": 0.5,
        "um_per_px_range": (0.1, 2),
        "stain_targets": (TARGET, TARGET),
        "tiling": Tiling(cell=1, stride=1, tile=768, margin=0),
        "threshold": 0.5,
        "min_focus_um2": 1000,
        "graphs": Graphs(float32="float32.onnx"),
        "sha256": {"float32.onnx": compute_file_hash(directory / "float32.onnx")},
    }
    save_manifest(directory, ModelManifest(**usual | fields))
    return directory
