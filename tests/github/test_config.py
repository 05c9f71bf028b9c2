import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bot.app.answering.config import CONFIG_PATH, Config, ConfigError, load_config, parse_config

FULL = "pull_requests: auto\ncomment: located\nexclude:\n  - third_party/\n  - '*.ipynb'\nlabels: bug\n"


@pytest.mark.parametrize("content", [FULL, FULL.replace("\n", "\r\n").encode("utf-8-sig"), FULL.encode("utf-16")])
def test_every_key(content):
    assert parse_config(content) == Config("auto", "located", ("third_party/", "*.ipynb"), ("bug",))


@pytest.mark.parametrize("content", ["", "# nothing\n", "---\n", "exclude:\nlabels: []"])
def test_nothing_set_gives_the_defaults(content):
    assert parse_config(content) == Config("on-command", "always", (), ())


@pytest.mark.parametrize(
    ("content", "key", "line", "problem"),
    [
        ("labels: a\npull_requests: yes", "pull_requests", 2, "must be one of never, on-command, auto"),
        ("comment: [always]", "comment", 1, "must be one of"),
        ("\npull-requests: auto", "pull-requests", 2, "the keys are pull_requests"),
        ("labels: a\nlabels: b", "labels", 2, "set twice"),
        ("exclude:\n  - a\n  - {b: c}", "exclude", 3, "must list texts"),
        ("issue_labels: [bug]", "issue_labels", 1, "lines of `verdict: label`"),
        ("issue_labels:\n  located: a\n  found: b", "issue_labels", 3, "unknown verdict `found`; the verdicts are loc"),
        ("issue_labels:\n  located: a\n  located: b", "issue_labels", 3, "sets `located` twice"),
        ("issue_labels:\n  located:\n    - a\n    - [b]", "issue_labels", 4, "must list texts"),
        ("issue_labels:\n  located: [a, b, c, d, e, f]", "issue_labels", 2, "over 5 items"),
        ("issue_labels: {located: ..}", "issue_labels", 1, "as a label"),
        ("labels: &a [*a]", "labels", 1, "must list texts"),
        ("exclude:\n  - *.ipynb", None, 2, "put quotes around"),
        ("comment: always\n\tlabels: a", None, 2, "indent with spaces"),
        ("```yaml\ncomment: always\n```", None, 1, "Markdown fence"),
        ("comment:\xa0always\nlabels: a", None, 2, "no-break spaces"),
        (b"comment:\xc2\xa0always", None, 1, "no-break spaces"),
        ("- auto", None, 1, "key: value"),
        ("a: " + "[" * 5000, None, 1, "nested too deeply"),
        ('a: "\\UFFFFFFFF"', None, 1, "not valid YAML"),
        (b"comment: \xff", None, 1, "not valid YAML"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_mistake_is_named_by_key_and_line(content, key, line, problem):
    with pytest.raises(ConfigError, match=problem) as caught:
        parse_config(content)
    assert (caught.value.key, caught.value.line) == (key, line)
    assert str(caught.value).startswith(f"{CONFIG_PATH}, line {line}: ")


def test_the_right_keys_of_a_bad_file_still_count():
    with pytest.raises(ConfigError) as caught:
        parse_config("typo: 1\ncomment: on-command\npull_requests: auto")
    assert caught.value.usable == Config(pull_requests="never", comment="on-command")


def test_a_checkouts_config(tmp_path):
    assert load_config(tmp_path) == Config()
    (tmp_path / ".github").mkdir()
    (tmp_path / CONFIG_PATH).write_text(FULL)
    assert load_config(tmp_path).labels == ("bug",)


PIECES = ["labels", "comment", "always", ": ", "\n", "- ", "[", "]", "{", "}", "&a ", "*a", "!!x ", "? ", "@", "\x1b"]


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(st.lists(st.sampled_from(PIECES)).map("".join))
def test_any_text_is_a_config_or_an_inert_error(text):
    try:
        assert parse_config(text).comment == "always"
    except ConfigError as error:
        assert str(error).isprintable() and "@" not in str(error)


def test_the_config_and_the_github_package_import_nothing_heavy():
    heavy = "{'yaml', 'github', 'requests', 'flask'}"
    code = f"import sys, bot.app.answering.config, bot.github; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
