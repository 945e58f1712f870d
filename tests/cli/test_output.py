import io
import sys

import pytest

from frozenread.cli.output import show_progress_bar

SHOW_CURSOR = "\x1b[?25h"


class Terminal(io.StringIO):
    def isatty(self):
        return True


def replace_stderr(monkeypatch, stream):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", stream)
    return stream


def test_interrupted_bar_shows_its_progress_and_restores_the_cursor(monkeypatch):
    terminal = replace_stderr(monkeypatch, Terminal())
    with pytest.raises(KeyboardInterrupt), show_progress_bar("Reading") as progress:
        progress(0.25)
        raise KeyboardInterrupt
    assert all(text in terminal.getvalue() for text in ("Reading", "25%", SHOW_CURSOR))


@pytest.mark.parametrize(("stream_type", "fraction"), [(Terminal, 1), (io.StringIO, 0.5)])
def test_no_bar_is_drawn_for_a_single_step_or_a_redirected_stream(monkeypatch, stream_type, fraction):
    stream = replace_stderr(monkeypatch, stream_type())
    with show_progress_bar("Reading") as progress:
        progress(fraction)
    assert stream.getvalue() == ""
