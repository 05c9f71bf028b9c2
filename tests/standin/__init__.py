"""A stateful stand-in for GitHub, served over real HTTP on loopback.

with StandIn() as github:
    repo = github.add_repository("acme/models", {"net.py": "..."})  # or the Path of a folder
    issue = repo.open_issue("It crashes", body, author="reporter")
    ...  # start the App with github.environment(), and set github.app.webhook_url
    github.fail("POST", "/comments$", after_write=True)
    github.deliver(github.event(issue))  # or github.event(issue.comment("reporter", "/diagnose"))
    [answer] = issue.bot_comments
    assert github.violations() == []  # of GitHub's OpenAPI description
"""

from tests.standin.server import StandIn
from tests.standin.state import COMMENT_ONLY, WITH_PULL_REQUESTS, new_private_key
from tests.standin.webhooks import Event

__all__ = ["COMMENT_ONLY", "WITH_PULL_REQUESTS", "Event", "StandIn", "new_private_key"]
