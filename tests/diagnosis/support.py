"""Small repositories written as text. A line at fault ends in `# overwrites`, which the analysis never sees."""

from textwrap import dedent

from bot.doctor import diagnose
from bot.report import parse_report
from bot.source import SourceTree
from tests.programs import runner

IMPORTS = "import torch\nimport torch.nn.functional as F\nfrom torch import nn\n"
BARE = "RuntimeError: one of the variables needed for gradient computation has been modified by an inplace operation"


def code(text):
    return IMPORTS + dedent(text).lstrip("\n")


def tree_of(files):
    encoded = {path: text.encode() if isinstance(text, str) else text for path, text in files.items()}
    return SourceTree.from_files({path: data.replace(runner.MARK.encode(), b"") for path, data in encoded.items()})


def marked(files):
    return runner.marked_lines({path: text.encode() for path, text in files.items() if isinstance(text, str)})


def run(folder, files, script="train.py", arguments=()):
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text.replace(runner.MARK, ""))
    return runner.run(folder / script, arguments)


def stderr_of(folder, files, script="train.py", arguments=()):
    """What real torch prints, as if the repository were in someone's home."""
    stderr = run(folder, files, script, arguments).stderr
    assert runner.ERROR in stderr, stderr
    return stderr.replace(str(folder.resolve()), "/home/ada/project")


def message_in(stderr):
    return next(line for line in stderr.splitlines() if runner.ERROR in line)


def fenced(text, language=""):
    return f"```{language}\n{text.strip()}\n```\n"


def ask(body, files):
    return diagnose(parse_report(body), tree_of(files))


def blamed(diagnosis):
    return [(finding.write.path, finding.write.line) for finding in diagnosis.findings]


def assert_located(diagnosis, files, path=None):
    """At a marked line; where several files have one, in `path`."""
    expected = [place for place in marked(files) if path in (None, place[0])]
    assert (diagnosis.verdict, blamed(diagnosis)) == ("located", expected), (diagnosis.verdict, blamed(diagnosis))
