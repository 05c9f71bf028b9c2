"""A small repository with the fault, and diagnoses of it that do not depend on the analysis."""

import difflib
from dataclasses import replace

from bot.app.answering.events import job_for
from bot.app.answering.handlers import handle
from bot.app.answering.services import Services, analyse_here
from bot.diagnosis.line_ids import id_of
from bot.github import AppCredentials
from bot.model.diagnosis import Diagnosis, Facts, FileChange, Finding, Fix, Place, Verdict
from bot.model.kinds import Strategy
from bot.report import Post, parse_thread
from bot.source import SourceTree

TITLE = "Training crashes"
ERROR = (
    "RuntimeError: one of the variables needed for gradient computation has been modified by an inplace operation: "
    "[torch.FloatTensor [8, 16]], which is output 0 of ReluBackward0, is at version 1; expected version 0 instead."
)
TRACE = f"""```
inplace-doctor trace v1
torch 2.13.0
{ERROR}
saved by relu
  models/net.py:11 in forward
written by add_
  models/net.py:12 in forward
end of trace
```"""
NET_PATH = "models/net.py"
NET = """import torch
from torch import nn


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(16, 16)

    def forward(self, x):
        y = torch.relu(self.fc(x))
        y += x
        return y
"""
FIXED_NET = NET.replace("y += x", "y = y + x")
TRAIN = """import torch

from models.net import Net

net = Net()
net(torch.ones(8, 16)).sum().backward()
"""
FILES = {NET_PATH: NET, "train.py": TRAIN, "README.md": "# Models\n"}


def _place(tree, code):
    lines = tree.lines(NET_PATH)
    number = next(number for number, line in enumerate(lines, 1) if code in line)
    return Place(NET_PATH, number, number, "Net.forward", lines[number - 1])


class Analyst:
    """Stands in for the analysis: blames `y += x` wherever the archive has it."""

    def __init__(self):
        self.requests = []
        self.verdict = Verdict.LOCATED
        self.safety = "safe"
        self.finding = {}  # fields to override
        self.needs_trace = False

    def __call__(self, request):
        self.requests.append(request)
        if request.releases or request.line:
            return analyse_here(request)
        report = parse_thread(request.title, [Post(*post) for post in request.posts])
        if not report.detected:
            return Diagnosis(Verdict.NOT_DETECTED, report)
        tree = SourceTree.from_files({})
        if request.archive:
            with request.archive.open("rb") as stream:
                tree = SourceTree.from_tarball(stream, exclude=request.exclude)
        before = tree.read(NET_PATH)
        if b"y += x" not in before or (self.needs_trace and not report.traced):
            return Diagnosis(Verdict.UNLOCATED, report)
        after = before.replace(b"y += x", b"y = y + x")
        lines = [data.decode(errors="surrogateescape").splitlines(keepends=True) for data in (before, after)]
        diff = "".join(difflib.unified_diff(*lines, f"a/{NET_PATH}", f"b/{NET_PATH}"))
        fix = Fix(
            self.safety, Strategy.OUT_OF_PLACE, "Add out of place", (), diff, (FileChange(NET_PATH, before, after),)
        )
        facts = Facts("relu", "output", "+=")
        finding = Finding("write-after-activation", _place(tree, "y += x"), _place(tree, "relu"), facts, fix=fix)
        finding = replace(finding, line_id=id_of(tree, finding.write))
        if finding.line_id in request.withdrawn:
            return Diagnosis(Verdict.UNLOCATED, report, withdrawn=(finding.write,))
        return Diagnosis(self.verdict, report, (replace(finding, **self.finding),))


class Bot:
    """The App without its server: each event is handled at once."""

    def __init__(self, github):
        self.github = github
        self.analyst = Analyst()
        credentials = AppCredentials(str(github.app.id), github.app.private_key, github.api_url)
        self.services = Services(credentials, self.analyst, write_pause=0)

    def configure(self, **changes):
        self.services = replace(self.services, **changes)

    def job(self, subject, action=None, **options):
        event = self.github.event(subject, action, **options)
        return job_for(event.name, event.payload)

    def run(self, job):
        return handle(job, self.services)

    def hear(self, subject, action=None, **options):
        """The outcome, or None if the event makes no job."""
        job = self.job(subject, action, **options)
        return job and self.run(job)

    def say(self, issue, author, body):
        comment = issue.comment(author, body)
        self.hear(comment)
        return comment


def answer(issue):
    """What readers see of the one comment."""
    [comment] = issue.bot_comments
    return comment.body.partition("\n")[2].strip()


def reactions(comment):
    return [content for _, content in comment.reactions]


def configure(repo, text):
    repo.push({".github/inplace-doctor.yml": text})
