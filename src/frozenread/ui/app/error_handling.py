"""Logging, and the handling of uncaught exceptions."""

import faulthandler
import logging
import sys
import threading
from functools import partial
from logging.handlers import RotatingFileHandler
from typing import TYPE_CHECKING

from frozenread.errors import FrozenReadError
from frozenread.settings import get_user_directory

if TYPE_CHECKING:
    from frozenread.ui.services import AppServices

LOG_BYTES = 2**20
SAVED_MESSAGE = "Your work is saved."


def start_logs() -> None:
    """Start the error log and the crash log. Both hold tracebacks only, without exception messages or values."""
    log = RotatingFileHandler(get_user_directory() / "frozenread.log", "a", LOG_BYTES, 1, "utf-8", delay=True)
    log.setFormatter(logging.Formatter("%(asctime)s %(name)s %(message)s"))
    # Ours only: libraries write file names in their messages.
    logging.getLogger("frozenread").addHandler(log)
    # For a crash in a driver or in Qt. A file of its own, since Windows cannot rotate one that is held open.
    faulthandler.enable((get_user_directory() / "crashes.log").open("a"))


def catch_errors(services: AppServices) -> None:
    """Report uncaught exceptions of any thread through `services`, save the cases, and keep the window running."""

    def handle_error(error: BaseException) -> None:
        services.report_error(error)
        if not isinstance(error, FrozenReadError):
            # A failing disk has its own banner.
            services.run_task(
                services.workspace.flush, lambda _: services.show_notification(SAVED_MESSAGE), lambda _: None
            )

    sys.excepthook = lambda _, error, __: handle_error(error)
    threading.excepthook = lambda event: services.tasks.post_to_main_thread(
        partial(handle_error, event.exc_value or Exception())
    )
