import io
import sys
import threading

from bot.cli.output import Progress


class Terminal(io.StringIO):
    def __init__(self):
        super().__init__()
        self.shows_step = threading.Event()

    def isatty(self):
        return True

    def write(self, text):
        written = super().write(text)
        if "Downloading [bold]" in text:
            self.shows_step.set()
        return written


def test_long_work_shows_its_step_and_gives_the_cursor_back(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    with Progress() as progress:
        progress("Downloading [bold]")
        assert terminal.shows_step.wait(60)
    assert "\x1b[?25h" in terminal.getvalue()
