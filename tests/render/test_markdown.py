import io
from dataclasses import replace

import pytest
from rich.console import Console

from bot.model.diagnosis import Diagnosis, Facts, Replay, Verdict
from bot.model.report import Frame, Report
from bot.render.markdown import render_comment, render_nothing_to_read, render_pull_request
from bot.render.terminal import print_diagnosis
from bot.render.wording import advice_for, without_tried
from bot.rulebook.rules import load_rules
from tests.render.samples import DIFF, FINDING, FIX, FIXED, REPORT, REVIEW, in_every_verdict, located, permalink, place

EVERY = in_every_verdict()


def test_the_answer_comes_first_then_the_diff_then_why_now_then_the_fold():
    comment = render_comment(located(), permalink)
    answer = comment.splitlines()[0]
    assert answer.index("net.py#L4) overwrites") < answer.index("net.py#L3) saved")
    positions = [comment.index(part) for part in ("\n\n**Fix:**", DIFF, "torch 1.10", "<details>", "`ReluBackward0`")]
    assert positions == sorted(positions)
    assert len(comment.partition("<details>")[0].splitlines()) < 30


def test_without_permalinks_places_are_plain():
    comment = render_comment(located())
    assert comment.startswith("**`models/net.py:4` overwrites")
    assert "](" not in comment


def test_origin_and_further_writes_are_in_view_and_twins_are_folded():
    comment = render_comment(located(origin=place(1), also=(place(5),), twins=(place(4, "other.py"),)))
    shown, _, folded = comment.partition("<details>")
    assert "set up at `models/net.py:1`" in shown and "then fail on `models/net.py:5`" in shown
    assert "other.py:4" in folded and "other.py" not in shown


def test_a_review_fix_shows_its_caveats_and_promises_nothing():
    shown = render_comment(located(fix=REVIEW)).partition("<details>")[0]
    assert "to review" in shown and REVIEW.caveats[0] in shown
    assert "stay the same" not in shown


def test_without_a_fix_the_change_is_given_in_words():
    comment = render_comment(located(fix=None, no_fix_reason="a caller sees the write"))
    assert "**What to change:**" in comment and "A caller sees the write." in comment
    assert "```diff" not in comment


@pytest.mark.parametrize(
    ("replay", "said", "unsaid"),
    [
        (None, "Nothing was replayed", "miniature"),
        (Replay("confirmed", "It raised.", "2.13.0"), "not that the repository executes it", "Nothing was replayed"),
        (Replay("contradicted", "It ran.", "2.13.0"), "**contradicted**", "confirmed"),
        (Replay("not-applicable", "It needs CUDA."), "could not check this op chain. It needs CUDA.", "confirmed"),
    ],
)
def test_says_what_was_run(replay, said, unsaid):
    comment = render_comment(located(replay=replay))
    assert said in comment and unsaid not in comment


def test_a_finding_from_a_pasted_trace_says_so():
    assert "rests on a pasted trace" in render_comment(located(traced_only=True))


def test_suspects_are_not_stated_as_fact():
    comment = render_comment(EVERY[Verdict.SUSPECTS])
    assert "did not settle" in comment.splitlines()[0]
    assert comment.count("may overwrite a tensor") == 3
    assert "```diff" not in comment.partition("<details>")[0]


def test_what_suspects_share_is_said_once():
    bare = replace(FINDING, fix=None)
    other = replace(bare, rule="step-before-backward", facts=Facts("linear", "weight", "step()"))
    shared, own = (advice_for(finding, likely=True) for finding in (bare, other))
    for findings, heading in (((bare,) * 3, "For each suspect"), ((bare, other, bare), "For suspects 1 and 3")):
        diagnosis, terminal = Diagnosis(Verdict.SUSPECTS, REPORT, findings), io.StringIO()
        print_diagnosis(diagnosis, Console(file=terminal, color_system=None))
        for text in (render_comment(diagnosis), " ".join(terminal.getvalue().split())):
            assert text.count(shared.cause) == text.count(shared.change) == text.count(heading) == 1
            assert text.count(own.cause) == text.count(own.change) == (other in findings)
    alone = render_comment(Diagnosis(Verdict.SUSPECTS, REPORT, (bare,)))
    assert shared.cause in alone and shared.change in alone and "For each" not in alone


@pytest.mark.parametrize("verdict", EVERY)
def test_the_last_fold_mentions_help(verdict):
    assert "`/diagnose help`" in render_comment(EVERY[verdict]).rpartition("<details>")[2]


@pytest.mark.parametrize(
    ("commands", "script", "expected"),
    [
        ([], None, "python train.py"),
        ([], "/home/ann/project/fit.py", "python fit.py"),
        ([], "tools/fit.py", "python tools/fit.py"),
        ([("eval.py",), ("tools/fit.py", "--lr=0.1")], "/x/tools/fit.py", "python tools/fit.py --lr=0.1"),
        ([("run.sh", "8")], None, "bash run.sh 8"),
        ([("fit.py", "--name", "$HOME")], "fit.py", "python fit.py"),
        ([("fit.py", "a;b")], "my file.py", "python train.py"),
        ([("-c.py",)], None, "python train.py"),
    ],
)
def test_the_tracer_is_given_the_reporters_command_if_it_is_plain(commands, script, expected):
    frames = (Frame(script, 3, "<module>"),) if script else ()
    report = replace(REPORT, commands=tuple(commands), backward_frames=frames)
    assert f"python inplace_trace.py -- {expected}\n```" in render_comment(Diagnosis(Verdict.UNLOCATED, report))


@pytest.mark.parametrize("verdict", EVERY)
def test_only_unsettled_verdicts_offer_the_tracer(verdict):
    offered = verdict in (Verdict.SUSPECTS, Verdict.UNLOCATED)
    assert ("bot/trace/agent.py" in render_comment(EVERY[verdict])) == offered
    served = render_comment(EVERY[verdict], tracer_url="https://app.example/trace.py")
    assert ("\n\n```sh\ncurl -fsSL -o inplace_trace.py 'https://app.example/trace.py' && " in served) == offered
    assert "pip install" not in served


@pytest.mark.parametrize("verdict", EVERY)
def test_notes_limits_and_unreadable_files_appear_in_every_verdict(verdict):
    diagnosis = replace(EVERY[verdict], limits=("Only 9 files were read.",), unreadable=(("old.py", "bad syntax"),))
    shown, _, folded = render_comment(diagnosis, notes=["Opened #7."]).rpartition("<details>")
    assert "\n\nOpened #7.\n\n" in shown and "partial answer" in shown
    assert "Only 9 files were read." in folded and "`old.py`" in folded


def test_pasted_code_is_shown_corrected_and_never_linked():
    comment = render_comment(EVERY[Verdict.IN_REPORT], permalink)
    assert f"```python\n{FIXED.decode()}```" in comment
    assert "github.example" not in comment


def test_already_fixed_names_the_release_and_offers_no_patch():
    diagnosis = EVERY[Verdict.ALREADY_FIXED]
    assert render_comment(diagnosis).startswith("**This is already fixed in `v1.2`.**")
    assert "```diff" not in render_comment(diagnosis)
    assert "install from the default branch" in render_comment(replace(diagnosis, fixed_in=None))


def test_an_unrelated_report_gets_no_comment():
    assert render_comment(Diagnosis(Verdict.NOT_DETECTED, Report())) == ""


def test_nothing_to_read_says_what_to_paste():
    assert "modified by an inplace operation" in render_nothing_to_read(Report())
    assert "screenshot" not in render_nothing_to_read(Report())
    assert "screenshot" in render_nothing_to_read(Report(has_screenshot=True))


@pytest.mark.parametrize("rule", [None, *(one.id for one in load_rules().values() if not one.roles)])
def test_what_was_tried_is_not_advised(rule):
    report = replace(REPORT, tried=frozenset({"clone", "inplace-false", "anomaly-mode", "retain-graph"}))
    comment = render_comment(Diagnosis(Verdict.UNLOCATED, report, rule=rule, facts=Facts(torch=(1, 10))))
    for advice in ("clone", "inplace=False", "Remove `inplace", "no `inplace", "anomaly", "retain_graph"):
        assert advice not in comment


@pytest.mark.parametrize(
    ("change", "rest"),
    [
        ("Compute a new tensor, or write to a clone.", "Compute a new tensor."),
        ("Read from a clone, or update it later. Then rerun.", "Update it later. Then rerun."),
        ("Keep them apart: write to a clone, or read a clone.", "Keep them apart."),
        ("Clone it.", ""),
    ],
)
def test_untried_alternatives_stay(change, rest):
    assert without_tried(change, frozenset({"clone"})) == rest
    assert without_tried(change, frozenset({"downgrade"})) == change


def test_a_diff_that_cannot_be_shown_exactly_says_so():
    assert "--format diff" not in render_comment(located())
    assert "cannot carry" in render_comment(located(fix=replace(FIX, diff=DIFF.replace("\n", "\r\n"))))
    long = render_comment(located(fix=replace(FIX, diff=DIFF * 1000)))
    assert "too long to show" in long and "```diff" not in long


def test_pull_request():
    title, body = render_pull_request(replace(FINDING, fix=REVIEW, twins=(place(4, "other.py"),)), permalink)
    assert title == "Fix in-place modification error in net.py"
    for part in ("net.py#L4", "needs review", REVIEW.caveats[0], "other.py#L4", "tests and training were not run"):
        assert part in body


def test_an_early_step_names_its_caller_and_the_backward_that_fails():
    diagnosis = located(facts=Facts("linear", "weight", "step()"), origin=place(1), backward_at=place(5))
    named = ". That step is reached from `models/net.py:1`. The `backward()` that fails is at `models/net.py:5`.\n\n"
    assert named in render_comment(diagnosis).partition("<details>")[0]
    assert named in render_pull_request(diagnosis.findings[0])[1]


def test_a_finding_without_a_save_can_be_worded():
    finding = replace(FINDING, saved_at=None)
    assert render_comment(located(saved_at=None)).startswith("**`models/net.py:4` causes this error.**")
    assert "may cause this error" in render_comment(Diagnosis(Verdict.SUSPECTS, REPORT, (finding,)))
    assert render_pull_request(finding)[1].startswith("`models/net.py:4` causes this error")
