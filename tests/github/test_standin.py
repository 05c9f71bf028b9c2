"""The stand-in is only worth what holds it to the truth: git itself, and GitHub's OpenAPI description."""

import os
import subprocess
import threading

import pytest
import requests
from werkzeug.serving import make_server
from werkzeug.wrappers import Request, Response

from bot.github.connect import app_api
from tests.standin import Event, StandIn
from tests.standin.git import COMMIT_TIME


def test_hashes_are_gits_own(github, tmp_path):
    for name in ("a/b.py", "a.py", "a-b/é.txt", "run.sh"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(name.encode() + b"\r\n")
    (tmp_path / "run.sh").chmod(0o755)
    (tmp_path / "link").symlink_to("a.py")
    person = {"NAME": "ann", "EMAIL": "ann@example.com", "DATE": f"{COMMIT_TIME} +0000"}
    environment = {f"GIT_{role}_{key}": value for role in ("AUTHOR", "COMMITTER") for key, value in person.items()}
    script = "git init -q && git add . && git commit -qm First && git rev-parse HEAD"
    expected = subprocess.check_output(
        script, shell=True, cwd=tmp_path, env={"PATH": os.environ["PATH"], **environment}
    )
    assert github.add_repository("acme/x").push(tmp_path, author="ann", message="First\n") == expected.decode().strip()


def test_the_signature_matches_githubs_test_vector(monkeypatch):
    monkeypatch.setattr(Event, "body", b"Hello, World!")
    signature = Event("ping", {}, "It's a Secret to Everybody").headers["X-Hub-Signature-256"]
    assert signature == "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"


@pytest.mark.parametrize(
    ("method", "path", "body", "problem"),
    [
        ("GET", "/nowhere", None, "no such endpoint"),
        ("GET", "/pulls?colour=red", None, "unknown parameter colour"),
        ("GET", "/pulls?state=merged", None, "'merged' is not one of"),
        ("POST", "/issues/1/comments", {"body": "x", "pinned": True}, "unknown field pinned"),
        ("POST", "/git/trees", {"tree": [{"path": "a", "mode": "644", "sha": "0"}]}, "'644' is not one of"),
        ("GET", "/issues/2", None, "reply at $.title"),
    ],
)
def test_the_openapi_check_notices(method, path, body, problem):
    with StandIn() as github:
        repo = github.add_repository("acme/x", {"a": "a"})
        repo.open_issue("Title", "Body")
        repo.open_issue(None, "A title cannot be null")
        headers = {"Authorization": f"token {github.user_token('ann')}"}
        requests.request(method, f"{github.api_url}/repos/acme/x{path}", json=body, headers=headers, timeout=10)
    [violation] = github.violations()
    assert problem in violation


def test_a_failed_delivery_is_listed_and_redelivered_with_its_guid(bot, github, issue):
    guids, again = [], threading.Event()

    @Request.application
    def webhook(request):
        guids.append(request.headers["X-GitHub-Delivery"])
        if len(guids) > 1:
            again.set()
        return Response(status=503)

    server = make_server("127.0.0.1", 0, webhook)
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    github.app.webhook_url = f"http://127.0.0.1:{server.server_port}"
    github.deliver(github.event(issue))
    api = app_api(bot.services.credentials)
    [attempt] = api.get("/app/hook/deliveries")
    api.send("POST", f"/app/hook/deliveries/{attempt['id']}/attempts")
    assert again.wait(30) and guids == [attempt["guid"]] * 2 and attempt["status_code"] == 503
    server.shutdown()
