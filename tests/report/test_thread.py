from bot.report import Post, parse_report, parse_thread
from tests.report.samples import ERROR, LOG, PHRASE, error_line


def trace_block(line):
    sites = f"saved by relu\n  a.py:1 in f\nwritten by add_\n  a.py:{line} in f"
    return f"inplace-doctor trace v1\n{ERROR}\n{sites}\nend of trace"


def thread(*posts, title="Training fails"):
    return parse_thread(title, [Post(*post) for post in posts])


def test_another_posters_version_is_not_the_reporters():
    saved = f"Training fails\n\n[ann]\n\n{ERROR}\n\n[bob]\n\nSame on torch 1.12 with other.py\n{LOG}"
    for text in (saved, "\ufeff" + saved.replace("\n", "\r\n"), saved.replace("\n", "\r")):
        report = parse_report(text)
        assert (report.reporter, report.torch, report.files, report.backward_frames) == ("ann", None, (), ())


def test_the_first_to_post_the_error_is_the_reporter():
    report = thread(
        ("ann", "How do I install it on torch 1.4?"), ("bob", f"torch 2.1\n{ERROR}"), ("cy", error_line("T"))
    )
    assert (report.reporter, report.torch, report.error.grad_fn) == ("bob", "2.1", "ReluBackward0")


def test_later_posts_of_the_reporter_add_to_the_report():
    report = thread(("ann", "see title"), ("bob", "Full log?"), ("ann", f"torch 1.11\n{LOG}"), title=PHRASE)
    assert (report.torch, report.error.shape, len(report.backward_frames)) == ("1.11", (8, 64), 3)


def test_a_later_different_failure_adds_no_frames():
    report = thread(("ann", error_line("TBackward")), ("ann", LOG), ("ann", "It works with torch 1.4"))
    assert (report.error.grad_fn, report.backward_frames, report.torch) == ("TBackward", (), None)


def test_a_log_pasted_with_the_command_wins():
    opening = ("ann", "torch 1.11\n" + error_line("TBackward"))
    report = thread(opening, ("ann", f"/diagnose\n{LOG}"), ("ann", "/diagnose"))
    assert (report.error.grad_fn, report.torch, len(report.backward_frames)) == ("ReluBackward0", "1.11", 3)
    report = thread(opening, ("bob", f"/diagnose\n{LOG}"))
    assert (report.reporter, report.error.grad_fn, report.torch) == ("bob", "ReluBackward0", None)
    assert thread(opening, ("bob", f"> /diagnose\n{LOG}")).error.grad_fn == "TBackward"


def test_the_command_overrides_already_solved():
    opening = ("ann", f"I had {PHRASE}, fixed that; now it is out of memory")
    assert not thread(opening).detected
    assert thread(opening, ("ann", "/diagnose")).detected


def test_the_newest_trace_block_wins():
    report = thread(("ann", LOG), ("ann", trace_block(2)), ("ann", trace_block(3)))
    assert report.traced.writes[0][-1].line == 3
    assert len(report.backward_frames) == 3
    assert parse_report(trace_block(2)).traced.writes[0][-1].line == 2


def test_bots_are_not_reporters():
    assert not thread(("ann", "help"), ("doctor[bot]", ERROR)).detected


def test_bracketed_lines_in_a_post_do_not_split_it():
    assert parse_report(f"It fails.\n\n[screenshot]\n\n{ERROR}").reporter is None
    assert parse_report(f"T\n\n[ann]\n\n{ERROR}\n```\n\n[train]\n```\ntorch 1.9").torch == "1.9"


def test_empty_thread():
    assert not parse_thread("", []).detected
