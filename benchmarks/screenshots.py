"""Screenshots of the window in a consultation on the practice frame, for review and for the README.

python -m benchmarks.screenshots DIRECTORY     needs a display (xvfb-run -s "-screen 0 2560x1440x24" will do)
"""

import os
import sys
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
from qtpy.QtTest import QTest

from frozenread.cases.records import Details, Primary
from frozenread.frames.practice import load_practice_frame
from frozenread.ui.app.application import get_qt_application, open_window
from frozenread.ui.widgets.theme import THEMES

SIZES = (1366, 768), (2560, 1440)


def main() -> None:
    output_directory = Path(sys.argv[1])
    output_directory.mkdir(parents=True, exist_ok=True)
    practice = load_practice_frame()
    liver = np.ascontiguousarray(practice.pixels[200:560, :480])
    with TemporaryDirectory() as directory:
        os.environ["FROZENREAD_HOME"] = directory
        get_qt_application()
        window = open_window()
        window.showNormal()
        services = window.services

        def save_screenshot(name: str, size: tuple[int, int]) -> None:
            window.resize(*size)
            QTest.qWait(500)
            while services.tasks.jobs:
                QTest.qWait(100)
            window.grab().save(str(output_directory / f"{name}-{size[0]}.png"))

        save_screenshot("empty", SIZES[0])
        services.settings.read_first = False
        case = services.workspace.new_case(Details("27-0142", theatre="Theatre 4", primary=Primary.COLORECTAL))
        case.rename_part(case.case.parts[0].id, "Liver, segment VI")
        fields = [
            services.add_frame(replace(practice, pixels=pixels))
            for pixels in (practice.pixels, liver, cv2.GaussianBlur(liver, (0, 0), 9))
        ]
        services.workspace.show_field(fields[0])
        save_screenshot("read", SIZES[0])
        services.state.annotation.accept_map()
        services.state.annotation.add_margin([(95, 10), (65, 300), (50, 600), (70, 1025)])
        for theme in THEMES:
            services.settings.theme = theme
            for size in SIZES:
                save_screenshot(theme, size)
        services.settings.research = services.settings.read_first = True
        save_screenshot("read-first", SIZES[0])
        window.close()


if __name__ == "__main__":
    main()
