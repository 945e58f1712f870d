# lazy_loader reads this stub at run time, and requires relative imports.
from .errors import FrozenReadError as FrozenReadError
from .frames.formats.loader import load_frame as load_frame
from .frames.formats.loader import load_frames as load_frames
from .frames.formats.slides.reader import open_slide as open_slide
from .frames.frame import Frame as Frame
from .labels.io.files import load_labels as load_labels
from .reading.reader import Reader as Reader
from .reading.result import Reading as Reading
from .reading.result import Verdict as Verdict
