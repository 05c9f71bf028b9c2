"""What the web process accepts and refuses."""

import hmac
import json
import sqlite3
from contextlib import closing

import pytest
import requests
from hypothesis import given, settings
from hypothesis import strategies as st

from bot.app.serving.web import MAX_PAYLOAD_BYTES, is_signed
from tests.service.conftest import Deployment
from tests.standin import StandIn


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    with StandIn() as github, closing(Deployment(github, tmp_path_factory.mktemp("web"))) as deployment:
        deployment.web = deployment.serve("--no-worker")
        yield deployment


def post(app, body, *, chunked=False, **headers):
    signature = "sha256=" + hmac.new(app.github.app.webhook_secret.encode(), body, "sha256").hexdigest()
    sent = {"X-GitHub-Event": "issues", "X-Hub-Signature-256": signature}
    sent |= {f"X-{name.replace('_', '-')}": value for name, value in headers.items()}
    return requests.post(app.github.app.webhook_url, iter([body]) if chunked else body, headers=sent, timeout=10)


def test_the_signature_is_that_of_githubs_documentation():
    signature = "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"
    assert is_signed("It's a Secret to Everybody", b"Hello, World!", signature)
    assert not is_signed("It's a Secret to Everybody", b"Hello, World?", signature)


@pytest.mark.parametrize("signature", [None, "", "sha256=", "sha256=" + "0" * 64, "sha256=é"])
def test_a_bad_signature_stores_nothing(app, signature):
    before = app.web.metric("queue_jobs")
    assert post(app, app.github.event(app.open_issue()).body, Hub_Signature_256=signature).status_code == 401
    assert app.web.metric("queue_jobs") == before


@pytest.mark.parametrize("body", [b"", b"payload=%7B%7D", b"[]", b"\xff\xfe\xfd", b"[" * 100_000], ids=range(5))
def test_a_body_that_is_no_json_object_is_refused(app, body):
    reply = post(app, body)
    assert reply.status_code == 400 and "JSON" in reply.json()["error"]


@pytest.mark.parametrize("chunked", [False, True])
def test_the_payload_limit_is_exact(app, chunked):
    largest = b"{}".ljust(MAX_PAYLOAD_BYTES)
    assert post(app, largest, chunked=chunked).status_code == 200
    assert post(app, largest + b" ", chunked=chunked).status_code == 413


def test_a_repositorys_own_webhook_is_told_apart_from_the_apps(app):
    reply = post(app, app.github.event(app.open_issue(), installed=False).body)
    assert reply.status_code == 400 and "installation" in reply.json()["error"]


def test_without_a_usable_delivery_id_the_body_identifies_the_job(app):
    body = app.github.event(app.open_issue()).body
    assert post(app, body).status_code == 202
    assert post(app, body, GitHub_Delivery="../a b").json() == {"status": "duplicate"}


def test_a_locked_database_is_refused_before_github_gives_up(app):
    event = app.github.event(app.open_issue())
    with closing(sqlite3.connect(app.folder / "data" / "jobs.sqlite")) as other:
        other.execute("BEGIN IMMEDIATE")
        assert app.github.deliver(event).status_code == 503
    assert app.github.deliver(event).status_code == 202


@settings(derandomize=True, max_examples=40, deadline=None)
@given(
    st.sampled_from(["action", "issue", "repository", "sender", "installation", "comment", "changes"]),
    st.sampled_from([None, "id", "number", "body", "title", "full_name"]),
    st.none() | st.booleans() | st.integers() | st.text(max_size=5) | st.lists(st.integers(), max_size=1),
)
def test_an_oddly_shaped_payload_is_never_a_server_error(app, key, member, value):
    payload = app.github.event(app.open_issue()).payload
    inner = payload.get(key) if isinstance(payload.get(key), dict) else {}
    payload[key] = value if member is None else {**inner, member: value}
    assert post(app, json.dumps(payload).encode()).status_code in (200, 202, 400)
