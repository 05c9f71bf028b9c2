import shutil
import subprocess
import sys

import pytest

from bot.model.diagnosis import Facts
from bot.model.kinds import Strategy
from bot.rulebook.files import RuleError
from bot.rulebook.rules import explain, load_rules
from tests.rules import write_docs


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"title": None}, "title: is required"),
        ({"title": 3}, "title: must be text"),
        ({"strategies": None}, "strategies: is required"),
        ({"kind": "function-view-write"}, "roles: is required"),
        ({"id": "Zero"}, "id: must be the folder's name, in lower case"),
        ({"titel": "x"}, "titel: unknown key"),
        ({"id": "other"}, "id: must be the folder's name"),
        ({"kind": "writes"}, "kind: 'writes' is not one of output-write"),
        ({"kind": ["output-write"]}, "kind: ['output-write'] is not one of"),
        ({"strategies": []}, "strategies: must be a list"),
        ({"strategies": ["reorder", "downgrade"]}, "strategies[1]: 'downgrade' is not one of"),
        ({"torch": {"since": 1.1}}, "torch.since: must be a quoted version"),
        ({"torch": {"since": "1.10", "before": "1.9"}}, "torch.before: must be later"),
        ({"torch": "1.10"}, "torch: must be a mapping"),
        ({"signature": [{"shared": True}]}, "signature[0]: has no condition"),
        ({"signature": [{"nodes": ["Exp"], "unnamed": True}]}, "signature[0].unnamed: cannot be true"),
        ({"signature": [{"ranks": [True]}]}, "signature[0].ranks[0]: must be a whole number"),
        ({"signature": [{"writes": {"min": 2, "max": 1}}]}, "signature[0].writes.max: must not be less"),
        ({"when": {"signature": "yes"}}, "when.signature: must be true or false"),
        ({"references": ["see the forum"]}, "references[0]: must be an https URL"),
        ({"when": None}, "when: write-after-activation and zero-rule cover all of output-write"),
    ],
)
def test_a_bad_value_is_reported_with_file_and_key(add_rule, keys, message):
    folder = add_rule("zero-rule", **keys)
    with pytest.raises(RuleError) as raised:
        load_rules(validate=True)
    assert str(raised.value).startswith(f"{folder / 'rule.yml'}: {message}")


def test_the_bundled_rules_fit_the_schema():
    assert load_rules(validate=True) == load_rules()


def test_a_file_that_gives_no_rule_is_explained_without_being_asked(add_rule):
    add_rule("zero-rule", strategies=["downgrade"])
    with pytest.raises(RuleError, match=f"'downgrade' is not one of {', '.join(Strategy)}$"):
        load_rules()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("rule.yml", None, "is missing"),
        ("rule.yml", b"", "must be a mapping"),
        ("rule.yml", b"id: [", "is not valid YAML"),
        ("rule.yml", b"\xff\xfe", "cannot be read"),
        ("fixed.py", None, "is missing"),
        ("explain.md", b"## Cause\nx\n## Change\ny\n", "must consist of the sections"),
        ("explain.md", b"## Cause\nx\n## Change\n\n## Why now\nz\n", "Change: is empty"),
        ("explain.md", b"## Cause\n{{ savr }}\n## Change\ny\n## Why now\nz\n", "Cause: 'savr' is undefined"),
        ("explain.md", b"## Cause\nx\n## Change\ny\n## Why now\n{% if %}\n", "Why now: Expected an expression"),
    ],
)
def test_a_bad_file_is_named(add_rule, name, content, message):
    path = add_rule("new-rule") / name
    if content is None:
        path.unlink()
    else:
        path.write_bytes(content)
    with pytest.raises(RuleError) as raised:
        explain("new-rule", Facts())
    assert str(raised.value).startswith(f"{path}: {message}")


def test_every_kind_needs_a_general_rule(library):
    shutil.rmtree(library / "buffer-update")
    with pytest.raises(RuleError, match="no rule without `when` covers buffer-write"):
        load_rules()


def test_windows_line_endings_and_cache_folders_do_no_harm(add_rule, library):
    (library / "__pycache__").mkdir()
    (add_rule("new-rule") / "explain.md").write_bytes(b"\xef\xbb\xbf## Cause\r\nx\r\n## Change\r\ny\r\n## Why now\r\nz")
    assert explain("new-rule", Facts()).change == "Y"


def test_loading_imports_no_slow_library():
    code = "import sys, bot.cli.app, bot.rulebook.rules as r; r.load_rules()\n"
    code += "print({'jinja2', 'torch', 'jsonschema', 'pydantic'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "set()\n"


def test_the_rules_page_is_current():
    assert write_docs.PAGE.read_text(encoding="utf-8") == write_docs.page(), "run: python -m tests.rules.write_docs"
