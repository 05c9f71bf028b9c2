"""The repositories and issues that the released App worked on, and what it left on them."""

import json
from pathlib import Path

from tests.standin.state import Comment

JOBS = Path(__file__).with_name("jobs.sql")
GITHUB = Path(__file__).with_name("github.json")
ADDRESS = "https://github.example"  # stands for the stand-in's, whose port changes

PROGRAM = """\
import torch
from torch import nn


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(8, 8)

    def forward(self, x):
        y = torch.relu(self.linear(x))
        y += x
        return y


Net()(torch.randn(4, 8)).sum().backward()
"""
REPORT = """\
Traceback (most recent call last):
  File "train.py", line 16, in <module>
    Net()(torch.randn(4, 8)).sum().backward()
RuntimeError: one of the variables needed for gradient computation has been modified by an inplace operation: \
[torch.FloatTensor [4, 8]], which is output 0 of ReluBackward0, is at version 1; expected version 0 instead.
"""
NAMES = ("proposed", "off", "parked", "delayed", "halfway", "queued")


def open_issues(github):
    """One repository and issue for each name. Jobs and markers hold IDs, so they are fixed, and below any new one."""
    issues = {}
    for number, name in enumerate(NAMES, 1):
        repo = github.add_repository(f"{name}/net", {"train.py": PROGRAM}, id=number)
        github.installations[number] = github.installations.pop(repo.installation.id)
        repo.installation.id = number
        issues[name] = repo.open_issue("Training crashes", REPORT)
    return issues


def save(github, issues):
    left = {}
    for name, issue in issues.items():
        repo = issue.repo
        branches = {branch: repo.objects.commits[sha] for branch, sha in repo.branches.items() if branch != "main"}
        left[name] = {
            "comments": [{"author": each.author, "body": each.body, "id": each.id} for each in issue.comments],
            "branches": [
                {"branch": branch, "author": commit.author, "message": commit.message}
                | {"files": {path: content.decode() for path, (_, content) in repo.files(branch).items()}}
                for branch, commit in branches.items()
            ],
            "pulls": [
                {"title": each.title, "body": each.body, "author": each.author}
                | {"head": each.pull.head, "draft": each.pull.draft}
                for each in repo.pulls
            ],
        }
    GITHUB.write_text(json.dumps(left, indent=1).replace(github.url, ADDRESS) + "\n", encoding="utf-8")


def restore(github):
    issues = open_issues(github)
    for name, left in json.loads(GITHUB.read_text(encoding="utf-8").replace(ADDRESS, github.url)).items():
        issue = issues[name]
        issue.comments += [Comment(issue, **comment) for comment in left["comments"]]
        for branch in left["branches"]:
            issue.repo.push(**branch)
        for pull in left["pulls"]:
            issue.repo.open_pull(**pull)
    return issues
