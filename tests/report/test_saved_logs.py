import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bot.report import decode_log, mentions_error, parse_report, patterns
from bot.report.clean import MAX_CHARACTERS
from tests.report.samples import ERROR, LOG, PHRASE

PLAIN = parse_report(LOG)
CHINESE = "你好，我在训练模型的时候遇到了下面的错误，请问应该如何解决？我的pytorch版本是1.9.0\n" + LOG
PIECES = [
    *(PHRASE, ERROR, 'File "', '", line ', ", in ", "Traceback (most recent call last):", "Traceback of forward call"),
    *("torch", " version ", "1.10", "0", "9" * 30, "[", "]", "[torch.FloatTensor [", "is at version ", "output 0 of "),
    *(
        "\n",
        "\r",
        " ",
        "\t",
        "```",
        "`",
        "│",
        "❱ ",
        "> ",
        "----> ",
        "[rank0]: ",
        "\n\n[ann]\n",
        "/diagnose",
        "&amp;",
        "&#0;",
    ),
    *(
        "python ",
        "a.py",
        " -m ",
        " --x ",
        "def f(self):",
        "class A:",
        "else:",
        "return x",
        "x = f(",
        ")",
        '"',
        "'",
        "\\",
    ),
    *("Cell In[1], line ", "{", '{"log": "', "}", "<!--", "\x1b[", "梯度计算所需", "版本", "\ud800", "²", "I changed "),
]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "gbk"])
def test_encodings(encoding):
    assert decode_log(CHINESE.encode(encoding)) == CHINESE


def test_a_stray_byte_does_not_lose_the_log():
    assert parse_report(decode_log(b"\xff\x81 50%\n" + LOG.encode())).error == PLAIN.error


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + LOG.replace("\n", "\r\n"),
        LOG.replace("\n", "\r"),
        json.dumps({"level": "error", "exception": LOG}, indent=2),
        "".join(json.dumps({"log": line + "\n", "stream": "stderr"}) + "\n" for line in LOG.splitlines()),
        f"worker said: {json.dumps(LOG)}",
        f"### What happened?\n\n_No response_\n\n### Log\n\n```shell\n{LOG}```\n",
        f"<details><summary>log</summary><pre><code>{LOG}</code></pre></details>",
    ],
)
def test_saved_forms(text):
    report = parse_report(text)
    assert (report.error, report.backward_frames) == (PLAIN.error, PLAIN.backward_frames)
    assert mentions_error(text)


@pytest.mark.parametrize(("before", "after"), [(0, 2), (1, 1), (2, 0)])
def test_a_long_log_keeps_the_part_round_the_error(before, after):
    filler = ("-" * 999 + "\n") * (MAX_CHARACTERS // 1000)
    report = parse_report(f"python a.py --big\n{filler * before}{LOG}{filler * after}torch==2.1.0")
    assert (report.error, report.backward_frames) == (PLAIN.error, PLAIN.backward_frames)
    assert (report.commands, report.torch) == ((("a.py", "--big"),), "2.1.0")
    assert "longer than 200,000 characters" in report.limits[0]


def test_a_pattern_that_times_out_finds_nothing_and_is_recorded(monkeypatch):
    monkeypatch.setattr(patterns, "TIMEOUT_SECONDS", 0.01)
    explosive = patterns.Pattern(r"^(a|aa)+\1$")
    with patterns.watch_timeouts() as timed_out:
        assert explosive.search("a" * 200 + "b") is None
    assert timed_out == {explosive}


@settings(max_examples=300, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=4), max_size=30).map("".join))
def test_noise_never_crashes_the_parser_or_hides_the_error(noise):
    assert parse_report(noise, noise[:80]).limits == ()
    assert parse_report(f"{ERROR}\nPlease help.\n{noise}").error == PLAIN.error


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from(PIECES), min_size=1, max_size=3).map("".join))
def test_repetition_makes_no_pattern_time_out(unit):
    report = parse_report(f"{LOG}\n{unit * (20_000 // len(unit))}")
    assert report.detected
    assert report.limits == ()


@settings(max_examples=50, deadline=None, derandomize=True)
@given(st.binary(max_size=200))
def test_any_bytes_decode_to_valid_text(data):
    text = decode_log(data)
    assert text.encode("utf-8", "replace").decode() == text
