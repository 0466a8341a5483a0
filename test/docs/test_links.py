"""Every link between the pages, and every page that the code names, leads somewhere."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
MANUAL = sorted(ROOT.glob("docs/*.md"))


def prose_of(page):
    return re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)


def anchors_of(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links_of(page):
    return [link for link in re.findall(r"\]\(([^)\s]+)\)", prose_of(page)) if "://" not in link]


def resolves(page, link):
    name, _, anchor = link.partition("#")
    target = page.parent / name if name else page
    return target.exists() and (not anchor or anchor in anchors_of(target))


@pytest.mark.parametrize("page", [ROOT / "README.md", ROOT / "CHANGELOG.md", *MANUAL], ids=lambda page: page.name)
def test_every_relative_link_and_anchor_resolves(page):
    assert [link for link in links_of(page) if not resolves(page, link)] == []


def test_a_missing_page_or_heading_does_not_resolve():
    links = ["docs/tutorial.md#1-install", "#try-it", "docs/tutorial.md#install", "docs/none.md", "#none"]
    assert [resolves(ROOT / "README.md", link) for link in links] == [True, True, False, False, False]


def test_the_readme_leads_to_every_page():
    assert {f"docs/{page.name}" for page in MANUAL} - set(links_of(ROOT / "README.md")) == set()


def test_the_code_names_only_pages_that_exist():
    patterns = ("armguard_mcp/**/*.py", "evaluation/**/*.py", "support/**/*.py", "config/*.*", "skills/**/*.md")
    named = {
        (path.relative_to(ROOT).as_posix(), name)
        for pattern in patterns
        for path in ROOT.glob(pattern)
        for name in re.findall(r"\bdocs/[\w-]+\.md", path.read_text(encoding="utf-8"))
    }
    assert named and [(path, name) for path, name in named if not (ROOT / name).is_file()] == []
