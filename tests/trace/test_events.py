import io
from pathlib import Path

from bot.trace.rerun import _Events

LINE = b'{"kind": "step", "passes": 1, "steps": 1, "values": {}}\n'


def test_a_line_that_is_finished_while_it_is_being_read_is_read_whole(tmp_path, monkeypatch):
    rest = [LINE[9:]]
    (tmp_path / "main.events").write_bytes(LINE + LINE[:9])

    class Growing(io.FileIO):
        """The writer gets its turn just after the reader has met the end."""

        def readinto(self, buffer):
            count = super().readinto(buffer)
            if not count:
                self.finish_line()
            return count

        def finish_line(self):
            with open(self.name, "ab") as file:
                file.write(rest.pop() if rest else b"")

        def close(self):
            self.finish_line()
            super().close()

    monkeypatch.setattr(Path, "open", lambda path, mode: io.BufferedReader(Growing(path)))
    events = _Events(tmp_path)
    events.read()
    events.read()
    assert [event.kind for event in events.processes["main"]] == ["step", "step"]
