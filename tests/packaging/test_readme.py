import re

import pytest

from tests.packaging.write_readme import README, ROOT, SHOWN, quoted_demo_comment

PAGES = sorted((ROOT / "docs").glob("*.md"))


def test_the_readme_shows_the_comment_that_the_demo_gets():
    shown = SHOWN.search(README.read_text("utf-8")).group()
    assert shown == quoted_demo_comment(), "run: python -m tests.packaging.write_readme"


def test_the_readme_lists_every_page():
    table = README.read_text("utf-8").partition("## Documentation")[2]
    assert set(re.findall(r"\]\(docs/([^)]+)\)", table)) == {page.name for page in PAGES}


@pytest.mark.parametrize("page", [README, *PAGES], ids=lambda page: page.name)
def test_links_between_pages_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:)([^)#]+)[^)]*\)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
