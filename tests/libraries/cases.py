"""Reads the small programs in programs/, one file for each library.

A file starts with a preamble that its programs share. `# %% name: message` starts a program, and gives what torch says
after "inplace operation: ". `# file: path` starts another file of the same program. One line ends in `# sound: code`,
which replaces it in the near miss. That line is the one to blame, unless another ends in `# blame`.
"""

import re
from dataclasses import dataclass
from pathlib import Path

ERROR = "one of the variables needed for gradient computation has been modified by an inplace operation: "
SCRIPT = "train.py"
_SOUND = re.compile(r"^( *).*# sound: (.*)$", re.M)


@dataclass(frozen=True)
class Case:
    library: str
    name: str
    message: str
    source: str

    def __str__(self):
        return f"{self.library}-{self.name}"

    def files(self, *, faulty):
        source = self.source if faulty else _SOUND.sub(r"\1\2", self.source)
        parts = [SCRIPT, *re.split(r"^# file: (.*)\n", source, flags=re.M)]
        return dict(zip(parts[::2], parts[1::2], strict=True))

    def blamed(self):
        marker = "# blame" if "# blame" in self.source else "# sound:"
        files = self.files(faulty=True).items()
        return next((path, n) for path, text in files for n, line in enumerate(text.splitlines(), 1) if marker in line)


def load_cases():
    for path in sorted(Path(__file__).with_name("programs").glob("*.txt")):
        preamble, *rest = re.split(r"^# %% (.*?): (.*)\n", path.read_text(), flags=re.M)
        for name, message, body in zip(rest[::3], rest[1::3], rest[2::3], strict=True):
            yield Case(path.stem, name, message, preamble + body)
