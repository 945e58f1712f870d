"""Times other libraries' stain normalisers. `benchmarks.reading` runs this in their own environment."""

import json
import sys

import numpy as np
import staintools
import torch
import torchstain
from tiatoolbox.tools.stainnorm import VahadaneNormalizer

from benchmarks.timing import measure_median_ms

arrays = np.load(sys.argv[1])
frame, target = arrays["frame"], arrays["target"]

stain_tools = staintools.StainNormalizer(method="vahadane")
stain_tools.fit(target.copy())
tia = VahadaneNormalizer()
tia.fit(target.copy())
macenko = torchstain.normalizers.MacenkoNormalizer(backend="torch")
macenko.fit(torch.from_numpy(target).permute(2, 0, 1).float())
tensor = torch.from_numpy(frame).permute(2, 0, 1).float().contiguous()

times = {
    "StainTools Vahadane": measure_median_ms(lambda: stain_tools.transform(frame.copy()), 3),
    "TIAToolbox Vahadane": measure_median_ms(lambda: tia.transform(frame.copy()), 5),
    "torchstain Macenko": measure_median_ms(lambda: macenko.normalize(I=tensor, stains=False)),
}
extractor = staintools.VahadaneStainExtractor
vectors = {name: extractor.get_stain_matrix(arrays[name]).tolist() for name in arrays if name.startswith("scan")}
print(json.dumps({"times": times, "vectors": vectors}))
