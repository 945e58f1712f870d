"""Hyperparameters of the `second-reader` recipes."""

from dataclasses import dataclass

from frozenread.training.recipe import Recipe

CELL, STRIDE = 4, 16
"""The side of one output cell, and the network's total stride, in pixels."""


@dataclass(frozen=True)
class SecondReader(Recipe):
    adapts = True
    takes_slides = True

    um_per_px: float = 1.6
    """Glands and nuclear crowding are still resolved. Finer pixels outline no better, and raise more false alarms."""
    um_per_px_range: tuple[float, float] = (0.08, 4)
    coarsest_negative_um_per_px: float = 2.2
    """A 4× objective locates tumour, but resolves too little of its nuclei to exclude a small focus."""
    crop: int = 160
    """Crop side in pixels. The central cells, like most cells of a real image, are unaffected by padding."""
    batch: int = 16
    steps: int = 6000
    adapting_steps: int = 1200
    """The step budget when training starts from a model."""
    round_steps: int = 1500
    """False alarms are mined, and unlabelled cancer is pseudo-labelled, before each round of this many steps."""
    by_nuclei: bool = False
    """Whether crops are sampled in proportion to their nuclear density."""
    learning_rate: float = 6e-4
    adapting_learning_rate: float = 3e-4
    muon_scale: float = 25
    """Each step changes a kernel by this multiple of the learning rate, relative to the kernel's norm."""
    stroma_weight: float = 3
    warm_up_fraction: float = 0.02
    teacher_steps: int = 0
    """If positive, a ConvNeXt teacher is first trained for this many steps, and then distilled into the network."""
    teacher_learning_rate: float = 3e-4
    bfloat16: bool = False
    """Whether to train in mixed precision on any device; otherwise only on a CPU with bfloat16 instructions."""

    def get_step_budget(self, is_adapting: bool) -> int:
        return self.adapting_steps if is_adapting else self.steps


DISTILLED = SecondReader(batch=96, steps=16_000, round_steps=4000, teacher_steps=3000, bfloat16=True)
"""Needs a GPU."""
