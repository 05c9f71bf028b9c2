import json

import pytest

from tests.render.samples import MESSAGE
from tests.search.test_outcomes import SAVED

PLACE = "models/block.py:12"


@pytest.fixture
def explain(cli, project):
    (project / "models/block.py").write_text(SAVED)
    return lambda *arguments, **options: cli("explain", *arguments, module="bot.cli", **options)


def test_json_has_the_outcome_the_finding_and_its_patch(explain):
    answer = json.loads(explain(PLACE, "--format", "json", "--report", "-", stdin=MESSAGE.encode()).stdout)
    assert (answer["schema"], answer["outcome"], answer["gaps"], answer["fits"]) == (1, "confirmed", [], True)
    assert (answer["finding"]["line"], answer["finding"]["fix"]["safety"]) == (12, "safe")
    other = json.loads(explain("models/block.py:1", "--format", "json").stdout)
    assert (other["outcome"], other["finding"], other.keys()) == ("not-a-write", None, answer.keys())


def test_text_shows_the_reason_the_message_and_the_patch(explain):
    text = explain(PLACE).stdout.decode()
    assert text.startswith(f"confirmed: {PLACE}\n")
    assert "output 0 of Relu, is at version 1; expected version 0" in text and "+        y = y + x" in text


def test_a_place_may_be_spelled_as_editors_and_links_do(explain, project):
    spellings = [f"./{PLACE}:9", PLACE.replace("/", "\\"), f"{project}/{PLACE}", PLACE.replace(":", "#L")]
    assert {explain(one).stdout.partition(b"\n")[0] for one in spellings} == {f"confirmed: {PLACE}".encode()}
    assert explain("block.py:12", "--repo", "models").stdout.startswith(b"confirmed: block.py:12")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["models/block.py"], "expected PATH:LINE"),
        (["models/block.py:0"], "expected PATH:LINE"),
        (["models/block.py:900"], "no line 900"),
        (["models/absent.py:1"], "does not exist"),
        (["error.log:1"], "not among the Python files"),
        ([PLACE, "--repo", "absent"], "--repo absent does not exist"),
        ([PLACE, "--report", "models/block.py"], "does not contain the in-place modification error"),
    ],
)
def test_bad_input_is_named(explain, arguments, message):
    done = explain(*arguments)
    assert (done.returncode, done.stdout) == (2, b"") and message in done.stderr.decode()
