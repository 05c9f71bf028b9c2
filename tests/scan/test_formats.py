import base64
import json
from urllib.parse import unquote

import jsonschema
import pytest

from bot.render.annotations import render_annotations
from bot.render.sarif import render_sarif
from tests.scan.samples import BLOCK, PROJECT, WRITE, WRITE_LINE, scanned
from tests.scan.sarif_schema import load_schema

ODD_PATH = "a dir/50%,x::y\n::error::z[1]{0}é.py"


def results(files):
    return json.loads(render_sarif(scanned(files)[0]))["runs"][0]["results"]


@pytest.mark.parametrize("files", [{}, PROJECT, {ODD_PATH: BLOCK, "\udcff.py": BLOCK, "torn.ipynb": "{"}])
def test_sarif_is_valid(files):
    scan, _ = scanned(files)
    log, validator = json.loads(render_sarif(scan)), jsonschema.Draft4Validator(load_schema())
    validator.validate(log)
    [run] = log["runs"]
    assert len(run["results"]) == len(scan.alarms)
    assert all(run["tool"]["driver"]["rules"][one["ruleIndex"]]["id"] == one["ruleId"] for one in run["results"])
    assert not validator.is_valid(log | {"version": "2"})


def test_sarif_places():
    def place(location):
        physical = location["physicalLocation"]
        return unquote(physical["artifactLocation"]["uri"]), physical["region"]["startLine"]

    [result] = results(PROJECT)
    assert place(result["locations"][0]) == ("models/head.py", 9)
    assert ("models/head.py", 6) in map(place, result["relatedLocations"])
    assert place(results({ODD_PATH: BLOCK})[0]["locations"][0]) == (ODD_PATH, WRITE_LINE)


def test_sarif_has_what_github_needs():
    [result] = results({"block.py": BLOCK})
    region = result["locations"][0]["physicalLocation"]["region"]
    assert BLOCK.splitlines()[WRITE_LINE - 1][region["startColumn"] - 1 : region["endColumn"] - 1] == WRITE
    assert "primaryLocationLineHash" in result["partialFingerprints"]
    assert result["relatedLocations"]
    for location in result["relatedLocations"]:
        assert f"[{location['message']['text']}]({location['id']})" in result["message"]["text"]


def test_sarif_fix_gives_the_patched_bytes():
    source = ("# é\n" + BLOCK).replace("\n", "\r\n")
    [result] = results({"block.py": source})
    content = source.encode()
    for one in reversed(result["fixes"][0]["artifactChanges"][0]["replacements"]):
        start, length = one["deletedRegion"]["byteOffset"], one["deletedRegion"]["byteLength"]
        content = content[:start] + base64.b64decode(one["insertedContent"]["binary"]) + content[start + length :]
    assert content == scanned({"block.py": source}, fix=True)[1][0].after != source.encode()


def test_sarif_fingerprint_survives_a_move_and_tells_twins_apart():
    def prints(source):
        return [value for one in results({"block.py": source}) for value in one["partialFingerprints"].values()]

    assert prints(BLOCK) == prints("\n\n" + BLOCK)
    assert len(set(prints(BLOCK.replace(WRITE, f"{WRITE}\n        out = out.exp()\n        {WRITE}")))) == 2


def test_annotation():
    text = render_annotations(scanned({"block.py": BLOCK})[0])
    title = "inplace-doctor%3A write-after-activation"
    assert text.startswith(f"::error file=block.py,line=11,endLine=11,title={title}::This overwrites a tensor saved")


def test_annotation_keeps_the_repositorys_text_inert():
    source = BLOCK.replace(WRITE, f"{WRITE}  # 100%0A::stop-commands::x \x1b[2J")
    [line] = render_annotations(scanned({ODD_PATH: source})[0]).splitlines()
    _, head, message = line.split("::", 2)
    properties = dict(pair.split("=", 1) for pair in head.removeprefix("error ").split(","))
    assert (list(properties), unquote(properties["file"])) == (["file", "line", "endLine", "title"], ODD_PATH)
    assert "100%250A" in message
    assert "\x1b" not in line
