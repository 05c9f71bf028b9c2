"""Times a dry run of `backlog` against the stand-in, and exits 1 if it misses a target.

    python benchmarks/backlog.py [REPOSITORY_FOLDER REPORT_FILE]

Every report has a text and an author of its own, so each is analysed. Every fifth has sizes and a node that fit no
line, which makes for the longest search and a look at the releases.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.service.processes import ROOT
from tests.standin import StandIn

TARGET_SECONDS, TARGET_REQUESTS = 120, 200
ELSEWHERE = (
    "RuntimeError: one of the variables needed for gradient computation has been modified by an inplace operation: "
    "[torch.FloatTensor [7, 13]], which is output 0 of CumprodBackward0, is at version 5; expected version 4 instead."
)


def fill(repo, report, options):
    chance = random.Random(0)
    reporting = chance.sample(range(options.issues), options.reports)
    for index in range(options.issues):
        body = "How do I train on my own data? " * 30
        if index in reporting:
            body = f"{report if reporting.index(index) % 5 else ELSEWHERE}\n\nThis was run {index}."
        issue = repo.open_issue(f"Question {index}", body, f"user{index}")
        for _ in range(chance.randint(0, 2 * options.comments)):
            issue.comment(f"user{chance.randrange(500)}", "Have you tried a smaller batch? " * 10)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("repository", nargs="?", type=Path, default=ROOT / "demo" / "project")
    parser.add_argument("report", nargs="?", type=Path, default=ROOT / "demo" / "issue.md")
    parser.add_argument("--issues", type=int, default=3000)
    parser.add_argument("--reports", type=int, default=100)
    parser.add_argument("--comments", type=int, default=3, help="the mean number on an issue")
    options = parser.parse_args()
    with StandIn() as github:
        repo = github.add_repository("acme/models", options.repository)
        repo.push({"RELEASE": "1"}, tag="v1.0.0")
        repo.push({"RELEASE": "2"})
        fill(repo, options.report.read_text(errors="replace"), options)
        environment = {**os.environ, "GITHUB_API_URL": github.api_url, "GITHUB_TOKEN": github.user_token("maintainer")}
        command = [sys.executable, "-m", "bot.cli", "backlog", "acme/models", "--format", "json"]
        started = time.perf_counter()
        result = subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True)
        seconds = time.perf_counter() - started
    backlog, comments = json.loads(result.stdout), sum(len(issue.comments) for issue in repo.issues.values())
    verdicts = dict(Counter(each["verdict"] for each in backlog["issues"]))
    print(f"{backlog['issues_read']} issues, {comments} comments: {verdicts}")
    for endpoint, count in Counter(each.template for each in github.traffic).most_common():
        print(f"  {count:4} {endpoint}")
    is_met = seconds < TARGET_SECONDS and len(github.traffic) < TARGET_REQUESTS
    is_right = len(backlog["issues"]) == options.reports and not github.writes
    print(f"{seconds:.0f} s and {len(github.traffic)} requests, against {TARGET_SECONDS} s and {TARGET_REQUESTS}")
    print("Met" if is_met and is_right else "MISSED" if is_right else "WRONG: reports were missed, or it wrote")
    return int(not (is_met and is_right))


if __name__ == "__main__":
    sys.exit(main())
