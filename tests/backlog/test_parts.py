"""Grouping, pacing and rendering, on diagnoses made by hand."""

from dataclasses import replace

from markdown_it import MarkdownIt

from bot.app.answering.events import Job, job_for
from bot.app.answering.services import Outcome, Services
from bot.app.backlog import posting
from bot.app.backlog.causes import causes_of
from bot.github import TokenCredentials
from bot.model.backlog import Backlog, Entry
from bot.model.diagnosis import Diagnosis, Facts, Finding, Fix, Place, Verdict
from bot.model.kinds import Strategy
from bot.render import backlog as render
from bot.report import parse_report
from tests.github.support import ERROR

SAFE = Fix("safe", Strategy.OUT_OF_PLACE, "Add out of place", (), "-y += x\n+y = y + x\n", ())


def entry(number, line, fix=None, path="net.py", verdict=Verdict.LOCATED):
    write = Place(path, line, line, "Net.forward", "y += x")
    finding = Finding("write-after-activation", write, write, Facts(), fix=fix)
    return Entry(number, Diagnosis(verdict, parse_report(ERROR), (finding,)), "c0ffee")


def backlog_of(*entries):
    return Backlog("acme/models", "http://127.0.0.1/acme/models", "c0ffee", 9, entries, causes_of(entries))


def test_equal_lines_of_one_function_are_two_causes_and_suspects_are_none():
    causes = causes_of([entry(1, 5), entry(2, 9), entry(3, 9), entry(4, 9, verdict=Verdict.SUSPECTS)])
    assert [cause.numbers for cause in causes] == [[2, 3], [1]]
    assert causes[0].id != causes[1].id


def test_a_cause_shows_its_best_patch():
    [cause] = causes_of([entry(1, 5), entry(2, 5, replace(SAFE, safety="review")), entry(3, 5, SAFE)])
    assert cause.finding.fix is SAFE


def pauses(monkeypatch, statuses):
    slept, outcomes = [], iter(statuses)
    monkeypatch.setattr(posting.time, "sleep", slept.append)
    monkeypatch.setattr(posting, "handle", lambda job, services: Outcome(next(outcomes)))
    first = entry(1, 5)
    backlog = backlog_of(*(replace(first, number=number + 1) for number in range(len(statuses))))
    services = Services(TokenCredentials("token", "http://127.0.0.1:9"))
    list(posting.post(backlog, Job(1, "acme/models", 0), services, lambda attempt: attempt(), lambda *step: None))
    return slept


def test_a_pause_follows_each_write_and_a_long_run_keeps_to_the_hourly_limit(monkeypatch):
    assert pauses(monkeypatch, ["posted", "unchanged", "updated", "posted"]) == [0, 1, 0, 1]
    assert sum(pauses(monkeypatch, ["posted"] * 251)) > 3600


def test_a_files_name_stays_text_in_the_summary():
    name = "a|b`<img src=x>\n# @team [x](y).py"
    summary = render.render_summary(backlog_of(entry(1, 5, SAFE, name)), None, "")
    html = MarkdownIt("commonmark").enable("table").render(summary)
    assert html.count("<td>") == 3 and "<img" not in html and "<h1" not in html and 'href="y"' not in html


def test_a_summary_over_githubs_limit_keeps_its_table_and_says_so(monkeypatch):
    monkeypatch.setattr(render, "MAX_SUMMARY_BYTES", 2_000)
    summary = render.render_summary(backlog_of(entry(1, 5, replace(SAFE, diff="+x\n" * 1_000))), None, "")
    assert "safe patch |" in summary and "too long" in summary and "+x" not in summary


def test_installing_the_app_starts_no_job(github, issue):
    payload = github.event(issue).payload
    assert job_for("issues", payload)
    for event, action in (("installation", "created"), ("installation_repositories", "added")):
        assert job_for(event, {**payload, "action": action}) is None
