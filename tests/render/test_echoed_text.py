"""Whatever a repository or a report contains, it stays text."""

import io
import json
import re
import unicodedata
from dataclasses import replace

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from rich.console import Console

from bot.model.diagnosis import Explanation, Place, Replay, Verdict
from bot.model.gaps import Gap, GapKind
from bot.model.outcomes import Outcome, Ruling
from bot.render.json import render_json
from bot.render.markdown import render_comment, render_line_check, render_pull_request
from bot.render.terminal import print_diagnosis
from tests.render.samples import FINDING, REVIEW, in_every_verdict, permalink

PIECES = [
    *("`", "``", "```", "~~~", "\n", "\n\n", "\r", "\r\n", " ", "    ", "\t", "\\", "*", "_", "|", "a", "- ", "> "),
    *("[", "]", "]:", "](", "(", ")", "![x](y)", "<img src=x>", "</details>", "&#64;someone", "[bold]", "[/]", "$"),
    *("@someone", "fixes #12", "closes GH-12", "o/r#12", "https://else.example", "www.else.example", "{{ 1 }}"),
    *("<!--", "-->", "<!-- inplace-doctor -->", "\x1b[2J", "\x9b", "\x07", "\x00", "\u202e", "\u2028", "\udce9", "é"),
]
TEXT = st.lists(st.sampled_from(PIECES) | st.characters(), min_size=1, max_size=8).map("".join)
SEEDED = settings(max_examples=60, derandomize=True, deadline=None, database=None)
PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
ACTS = re.compile(r"@\w|#\d|GH-\d|://|www\.", re.IGNORECASE)


def finding_with(path, code, phrase, count=1):
    place = Place(f"p{path}", 3, 3, path, code, (code,), (code,))
    phrases = (f"a {phrase}",) * count
    return replace(
        FINDING,
        write=replace(place, line=4, end_line=4),
        **dict.fromkeys(("saved_at", "origin", "backward_at"), place),
        **dict.fromkeys(("via", "also", "twins"), (place,) * count),
        clues=phrases,
        guesses=phrases,
        fix=replace(REVIEW, diff=code, summary=phrases[0], caveats=phrases),
        replay=Replay("confirmed", phrases[0], "2.13.0"),
    )


def diagnoses_with(path, code, phrase, count=1):
    common = {"limits": (f"a {phrase}",) * count, "unreadable": ((path, phrase),) * count}
    every = in_every_verdict(finding_with(path, code, phrase, count), code, **common)
    every[Verdict.ALREADY_FIXED] = replace(every[Verdict.ALREADY_FIXED], faulty_release=path, fixed_in=path)
    return every


def structure(markdown):
    """Every element but text, code spans and paragraphs."""
    elements = []
    for block in PARSER.parse(markdown):
        for token in [block, *(block.children or ())]:
            if token.type == "text":
                assert not ACTS.search(token.content)
            elif token.type == "link_open":
                assert token.attrs["href"].startswith("https://github.example/o/r/blob/abc/p")
            if token.type not in ("text", "code_inline", "inline", "paragraph_open", "paragraph_close"):
                elements.append((token.type, token.info, token.content if token.type.startswith("html") else ""))
    return elements


def has_controls(text):
    return any(c != "\n" and c != "\t" and (unicodedata.category(c) in ("Cc", "Cs") or c == "\u202e") for c in text)


@pytest.mark.parametrize("link", [None, permalink])
@SEEDED
@given(TEXT, TEXT, TEXT, st.sampled_from(list(in_every_verdict())))
@example("a]: b", "```\n@someone", "`a``@someone`", Verdict.LOCATED)
def test_a_comment_keeps_its_structure(link, path, code, phrase, verdict):
    comment = render_comment(diagnoses_with(path, code, phrase)[verdict], link)
    plain = render_comment(diagnoses_with("a", "b", "c")[verdict], link)
    assert structure(comment) == structure(plain)
    assert "<!--" not in comment
    assert not has_controls(comment)


@SEEDED
@given(TEXT, TEXT, TEXT)
def test_a_line_check_keeps_its_structure(path, code, phrase):
    def check(path, code, phrase):
        ruling = Ruling(Outcome.CONFIRMED, f"a {phrase}", (Gap(GapKind.LIMIT, f"a {phrase}", path, 3),))
        finding = replace(finding_with(path, code, phrase), if_called=path, against=(f"a {phrase}",))
        return render_line_check(Explanation(f"p{path}", 4, ruling, finding, phrase, True), permalink, frozenset())

    reply = check(path, code, phrase)
    assert structure(reply) == structure(check("a", "b", "c"))
    assert "<!--" not in reply and not has_controls(reply)


@SEEDED
@given(TEXT, TEXT)
def test_a_pull_request_is_inert_even_as_a_commit_message(path, code):
    title, body = render_pull_request(finding_with(path, code, "c"), permalink)
    assert re.fullmatch(r"Fix in-place modification error( in [\w.]+)?", title)
    assert structure(body) == structure(render_pull_request(finding_with("a", "b", "c"), permalink)[1])
    assert not re.search(r"@\w|\s(#|GH-)\d|<!--", body)


@SEEDED
@given(TEXT, TEXT, TEXT, st.sampled_from(list(in_every_verdict())))
def test_a_terminal_gets_no_controls(path, code, phrase, verdict):
    output = io.StringIO()
    print_diagnosis(diagnoses_with(path, code, phrase)[verdict], Console(file=output, color_system=None))
    assert not has_controls(output.getvalue())


@SEEDED
@given(st.binary(max_size=40))
def test_json_carries_any_bytes(data):
    text = render_json(diagnoses_with("a", data.decode(errors="surrogateescape"), "c")[Verdict.LOCATED])
    assert text.isascii()
    assert json.loads(text)["findings"][0]["fix"]["diff"].encode(errors="surrogateescape") == data


@pytest.mark.parametrize(("unit", "size"), [("`", 300), ("` ", 600), ("\x1b", 4_000), ("x\n", 19_000), ("x", 70_000)])
def test_a_comment_fits_githubs_limit(unit, size):
    text = unit * (size // len(unit))
    diagnoses = diagnoses_with(text, text, text[:2000], count=12)
    for verdict in (Verdict.SUSPECTS, Verdict.IN_REPORT):
        comment = render_comment(diagnoses[verdict], permalink)
        assert len(comment) <= 60_000
        assert comment.endswith("</details>\n")
