"""A failed allocation is reported as such, whichever library raises it."""

import os
import subprocess
import sys

from PIL import Image

# Each limit makes a different allocation fail: the decoder's output, the RGB copy or libjpeg's coefficient buffer.
SCRIPT = """
import resource, sys, psutil
from frozenread.errors import FrozenReadError
from frozenread.frames.formats.loader import load_frame

baseline_bytes = psutil.Process().memory_info().vms
for path in sys.argv[1:]:
    for extra_megabytes in (30, 90, 120):
        resource.setrlimit(resource.RLIMIT_AS, (baseline_bytes + extra_megabytes * 10**6, resource.RLIM_INFINITY))
        try:
            load_frame(path)
        except FrozenReadError as error:
            print(error)
"""


def test_large_image_without_memory_is_not_reported_as_damaged(tmp_path):
    paths = [tmp_path / "field.png", tmp_path / "field.jpg"]
    Image.new("RGBA", (5000, 5000), "pink").save(paths[0], compress_level=1)
    Image.new("RGB", (5000, 5000), "pink").save(paths[1], progressive=True)
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    output = subprocess.check_output([sys.executable, "-c", SCRIPT, *paths], env=environment, text=True)
    assert ["too large for this computer's memory" in line for line in output.splitlines()] == [True] * 6
