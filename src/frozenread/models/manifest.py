"""The contents of `model.json`; docs/models.md describes each field."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    StringConstraints,
    model_validator,
)

from frozenread.tissue.estimators import Estimator
from frozenread.tissue.patches import PatchRule
from frozenread.tissue.stains import StainProfile

FORMAT_VERSION = 4
BORDERLINE_FRACTION = 0.6
"""The upper bound for a model: slight blur lowers a cancer's probability to this fraction of the threshold."""
MAX_CONTEXTS = 64
"""Each count of context votes needs an 8-bit probability of its own, on either side of the threshold."""
MAX_PATCH_SIDE, MIN_PATCH_STEP_UM = 1024, 20

FileName = Annotated[str, StringConstraints(pattern=r"^\w[\w.-]*$")]
Protocol = Literal["whole", "windows", "patches"]


class Tiling(BaseModel, frozen=True):
    """The `whole` protocol, in the model's pixels."""

    cell: PositiveInt
    """The side of one output cell."""
    stride: PositiveInt
    """Inputs must be multiples of this."""
    tile: PositiveInt
    margin: NonNegativeInt
    """The context around a tile, at least the network's receptive radius."""


class Windows(BaseModel, frozen=True):
    """The `windows` protocol of Sitnik et al. 2021, in the model's pixels."""

    size: Annotated[int, Field(gt=0, le=1024)] = 128
    stride: PositiveInt = 32
    min_votes: tuple[PositiveInt, ...]
    """For each view, how many of the windows over a pixel must call it cancer."""

    @property
    def contexts(self) -> int:
        """How many windows lie over each pixel."""
        return (self.size // self.stride) ** 2

    @model_validator(mode="after")
    def _validate_counts(self) -> Self:
        if self.size % self.stride or not max(self.min_votes, default=0) <= self.contexts <= MAX_CONTEXTS:
            raise ValueError("stride must divide size, and max(min_votes) <= (size / stride)**2 <= MAX_CONTEXTS")
        return self


class Grading(BaseModel, frozen=True):
    """A logistic calibration on the logarithm of a finding's probability-weighted area (`reading.grading`)."""

    midpoint_um2: PositiveFloat
    """The weighted area at which the confidence is 0.5."""
    slope: Annotated[float, Field(gt=0, le=10)]
    likely_um2: PositiveFloat
    """The smallest weighted area that is graded `likely`."""


class Graphs(BaseModel, frozen=True):
    int8: FileName | None = None
    float32: FileName

    @property
    def cpu(self) -> str:
        return self.int8 or self.float32


class ModelManifest(BaseModel, frozen=True, validate_by_name=True, serialize_by_alias=True):
    """The schema of `model.json`. A new field needs a default that leaves existing models' readings unchanged."""

    format_version: int = FORMAT_VERSION
    name: str
    tissue: str | None = None
    """The organ that the model is for."""
    looks_for: str
    limits: tuple[str, ...]
    um_per_px: PositiveFloat
    um_per_px_range: tuple[PositiveFloat, PositiveFloat]
    coarsest_negative_um_per_px: PositiveFloat | None = None
    """Coarser frames within the range are read, and never called negative."""
    native_scale: bool = False
    """Frames are read at their own pixel size, and `um_per_px` is only the training data's usual one."""
    every_pixel: bool = False
    """Low-quality regions and small components stay in the map. A low-quality frame is still never negative."""
    stain_estimator: Estimator | None = "vahadane"
    """None for a graph that does not normalise."""
    stain_targets: tuple[StainProfile, ...] = Field(min_length=1, max_length=2)
    views: Literal[1, 3] = 3
    """How many maps the graph gives."""
    takes_stored_views: bool = False
    """The graph also takes nine channels of pixels: the frame, then two views that replace its own normalisation."""
    protocol: Protocol = "whole"
    tiling: Tiling | None = None
    windows: Windows | None = None
    patching: PatchRule | None = None
    """The `patches` protocol. The graph takes each patch at `um_per_px`, and gives one probability."""
    threshold: float = Field(gt=0, lt=1)
    min_focus_um2: float = Field(ge=0)
    max_novelty: Annotated[PositiveFloat | None, Field(alias="max_unfamiliarity")] = None
    """Tissue for which the graph's second output is higher is never called negative."""
    borderline_fraction: Annotated[float, Field(alias="borderline_share", gt=0, le=BORDERLINE_FRACTION)] = (
        BORDERLINE_FRACTION
    )
    """A focus at this fraction of the threshold rules out a negative."""
    grading: Grading | None = None
    graphs: Graphs
    sha256: dict[FileName, str]
    training: dict[str, Any] = {}
    scores: dict[str, Any] = {}

    @property
    def cell(self) -> int:
        """The side of one cell of a reading's grid, in the model's pixels."""
        return self.tiling.cell if self.tiling else 1 if self.windows else 4

    @model_validator(mode="after")
    def _validate_protocol(self) -> Self:
        settings = {"whole": self.tiling, "windows": self.windows, "patches": self.patching}
        if [protocol for protocol, given in settings.items() if given] != [self.protocol]:
            raise ValueError("exactly one of tiling, windows and patching must be set, matching protocol")
        if self.max_novelty and self.protocol != "whole":
            raise ValueError("max_unfamiliarity requires protocol='whole'")
        if self.views == 3 and len(self.stain_targets) != 2:
            raise ValueError("views=3 requires two stain_targets")
        if self.windows and len(self.windows.min_votes) != self.views:
            raise ValueError("len(windows.min_votes) must equal views")
        if (rule := self.patching) and not (
            self.views == 1
            and rule.get_size_px(self.um_per_px) <= MAX_PATCH_SIDE
            and rule.size_um * (1 - rule.overlap) >= MIN_PATCH_STEP_UM
        ):
            raise ValueError("patching requires views=1, a side <= MAX_PATCH_SIDE and a step >= MIN_PATCH_STEP_UM")
        return self
