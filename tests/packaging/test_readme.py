import re
from dataclasses import fields

import pytest
import typer
from markdown_it import MarkdownIt

from bot.app.answering.config import Config
from bot.app.answering.marker import State
from bot.app.settings import Settings
from bot.cli.app import build_app
from bot.model.kinds import Strategy
from tests.packaging.write_readme import README, ROOT, SHOWN, quoted_demo_comment

PAGES = sorted((ROOT / "docs").rglob("*.md"))
USER_PAGES = [README, *(page for page in PAGES if page.parent.name == "docs" and page.name != "rules.md")]
MARKDOWN = MarkdownIt().enable("table")
COMMANDS = typer.main.get_command(build_app()).commands


def blocks(page):
    return MARKDOWN.parse(page.read_text("utf-8"))


def links(page):
    spans = (span for block in blocks(page) for span in block.children or ())
    return [span.attrs["href"] for span in spans if span.type == "link_open"]


def anchors(page):
    """As GitHub makes them from headings."""
    tokens = blocks(page)
    headings = (tokens[index + 1].content for index, token in enumerate(tokens) if token.type == "heading_open")
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def names_in_code(pages):
    tokens = (token for page in pages for block in blocks(page) for token in (block, *(block.children or ())))
    code = (token.content for token in tokens if token.type in ("fence", "code_inline"))
    return set(re.findall(r"[\w-]+", " ".join(code)))


def test_the_readme_shows_the_comment_that_the_demo_gets():
    shown = SHOWN.search(README.read_text("utf-8")).group()
    assert shown == quoted_demo_comment(), "run: python -m tests.packaging.write_readme"


def test_the_readme_lists_every_page():
    table = README.read_text("utf-8").partition("## Documentation")[2]
    assert {ROOT / target for target in re.findall(r"\]\(([^)]+)\)", table)} == set(PAGES)


@pytest.mark.parametrize("page", [README, *PAGES], ids=lambda page: page.name)
def test_links_and_their_anchors_lead_somewhere(page):
    for link in links(page):
        if not link.startswith(("http:", "https:")):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            assert target.exists(), link
            assert not anchor or anchor in anchors(target), link


@pytest.mark.parametrize("name", COMMANDS)
def test_a_user_page_names_the_command_with_all_its_options(name):
    options = [option for option in COMMANDS[name].params if option.param_type_name == "option"]
    spellings = [{name}, *({*option.opts, *option.secondary_opts} for option in options)]
    pages = [page for page in USER_PAGES if f"inplace-doctor {name}" in page.read_text("utf-8")]
    named = names_in_code(pages)
    assert [each for each in spellings if not each & named] == []


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("operations.md", {name.upper() for name in Settings.model_fields}),
        ("app.md", {field.name for field in fields(Config)}),
        ("app.md", {field.name for field in fields(State)}),
        ("internals/adding-a-rule.md", set(Strategy)),
    ],
    ids=["settings", "config keys", "marker fields", "strategies"],
)
def test_a_reference_page_leaves_out_no_name(page, names):
    assert names - names_in_code([ROOT / "docs" / page]) == set()
