"""Where an answer with no line sends the reporter for the tracer."""

import re
import threading

import pytest
import yaml
from werkzeug.serving import make_server
from werkzeug.wrappers import Request, Response

from bot.app.answering.services import TracerLink
from bot.app.answering.tracer_link import OwnTracer, actions_tracer
from bot.github import Transient
from bot.report.traced import HEADER
from tests.github.support import answer
from tests.github.test_end_to_end import ROOT, yaml_blocks
from tests.service.processes import free_port

TRACER = "bot/trace/agent.py"
SOURCE = (ROOT / TRACER).read_bytes()


@pytest.fixture(scope="module")
def proxy():
    """It forwards the tracer at the root and under /doctor. Under /relay it answers everything with a page."""

    @Request.application
    def serve(request):
        assert "Authorization" not in request.headers and not request.query_string
        if request.path in ("/trace.py", "/doctor/trace.py"):
            return Response(SOURCE)
        return Response("<html>", 200 if request.path.startswith("/relay") else 404)

    server = make_server("127.0.0.1", 0, serve)
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    yield f"127.0.0.1:{server.server_port}"
    server.shutdown()


def lookups(github):
    return sum(each.path == "/app/hook/config" for each in github.traffic)


def test_the_address_beside_the_webhook(bot, github, proxy):
    closed = f"127.0.0.1:{free_port()}"
    for webhook, expected in {
        f"http://{proxy}/webhook": f"http://{proxy}/trace.py",
        f"http://{proxy}/doctor/webhook/": f"http://{proxy}/doctor/trace.py",
        f"http://ann:hunter2@{proxy}/webhook?key=secret": f"http://{proxy}/trace.py",
        f"http://{proxy}/aBcChannel": None,
        f"http://{proxy}/relay/webhook": None,
        f"http://{proxy}/only-hooks/webhook": None,
        f"http://{closed}/webhook": f"http://{closed}/trace.py",
        f"http://ann:hunter2@{closed}/webhook": None,
        f"http://{closed}/webhook?key=secret": None,
        f"http://{closed}/it's/webhook": None,
        None: None,
    }.items():
        github.app.webhook_url = webhook
        assert OwnTracer(bot.services.credentials)() == (expected and TracerLink(expected)), webhook


def test_it_is_looked_up_when_needed_kept_for_an_hour_and_outlasts_an_outage(bot, github, issue, proxy):
    github.app.webhook_url, now = f"http://{proxy}/webhook", [0]
    bot.configure(find_tracer=OwnTracer(bot.services.credentials, lambda: now[0]))
    bot.hear(issue)
    assert lookups(github) == 0
    bot.analyst.needs_trace = True
    for now[0], expected in ((0, 1), (3599, 1), (3600, 2)):
        bot.say(issue, "reporter", "/diagnose")
        assert f"'http://{proxy}/trace.py'" in answer(issue) and lookups(github) == expected
        github.fail("GET", "/hook/config")
    bot.configure(tracer_url=f"http://{proxy}/doctor/trace.py")
    bot.say(issue, "reporter", "/diagnose")
    assert f"'http://{proxy}/doctor/trace.py'" in answer(issue)


def test_a_failing_lookup_costs_one_retry_and_not_the_answer(bot, github, issue, caplog):
    bot.analyst.needs_trace = True
    bot.configure(find_tracer=OwnTracer(bot.services.credentials))
    github.fail("GET", "/hook/config", times=9)
    with pytest.raises(Transient):
        bot.hear(issue)
    assert bot.hear(issue).status == "posted" and TRACER in answer(issue) and "PUBLIC_URL" in caplog.text


def test_the_actions_own_file(bot, github, issue, tmp_path):
    action = github.add_repository("tools/doctor", {TRACER: SOURCE, f"vendor/{TRACER}": SOURCE})
    action.push({"VERSION": "1"}, branch="release/v1")
    runner = {"GITHUB_SERVER_URL": github.url, "GITHUB_WORKSPACE": str(tmp_path / "work"), "GITHUB_SHA": action.head}
    runner |= {"ACTION_REPOSITORY": "actions/setup-python", "ACTION_REF": "v7", "GITHUB_REPOSITORY": "tools/doctor"}

    def link(folder, **changes):
        (tmp_path / folder / TRACER).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / folder / TRACER).touch()
        return actions_tracer({**runner, "GITHUB_ACTION_PATH": f"{tmp_path}/{folder}", **changes})

    def at(ref):
        return TracerLink(f"{github.url}/tools/doctor/raw/{ref}/{TRACER}")

    assert link("_actions/tools/doctor/release/v1") == at("release/v1")
    assert link("cache", ACTION_REPOSITORY="tools/doctor", ACTION_REF="main") == at("main")
    assert link("work/./") == at(action.head) and link("work/./vendor") == at(f"{action.head}/vendor")
    assert link("work/checkout-of-another") is link("cache", ACTION_REF="") is None
    assert link("cache", GITHUB_ACTION_PATH=str(tmp_path)) is link("cache", GITHUB_SERVER_URL="") is None

    action.private = bot.analyst.needs_trace = True
    bot.configure(find_tracer=lambda: link("_actions/tools/doctor/main"))
    bot.hear(issue)
    assert f"[this file]({at('main').url}), which needs signing in" in answer(issue) and "curl" not in answer(issue)


def test_the_sample_workflow_lets_any_trace_block_through():
    condition = yaml.safe_load(yaml_blocks("action.md")[0])["jobs"]["diagnose"]["if"]
    words = re.findall(r"contains\(github\.event\.comment\.body[^,]*, '(.+?)'\)", condition)
    assert any(word.lower() in HEADER for word in words)
