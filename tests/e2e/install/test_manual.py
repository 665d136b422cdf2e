"""The manual holds together."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[3]
PAGES = sorted(ROOT.glob("docs/*.md"))


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def anchors(page):
    """As GitHub makes them of headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def links(page):
    return [link for link in re.findall(r"\]\(([^)]+)\)", prose(page)) if "://" not in link]


def broken_links(page):
    def leads_somewhere(link):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        return target.exists() and (not anchor or anchor in anchors(target))

    return [f"{page.name}: {link}" for link in links(page) if not leads_somewhere(link)]


def test_every_link_leads_to_a_file_and_a_heading():
    assert [link for page in [ROOT / "README.md", *PAGES] for link in broken_links(page)] == []


def test_the_readme_links_to_every_page():
    assert {f"docs/{page.name}" for page in PAGES} <= set(links(ROOT / "README.md"))


def test_a_missing_file_or_heading_is_noticed(tmp_path):
    page = tmp_path / "a.md"
    page.write_text("# The `--top`\n```\n# comment\n```\n[1](#the---top) [2](a.md) [3](b.md) [4](a.md#comment)\n")
    assert broken_links(page) == ["a.md: b.md", "a.md: a.md#comment"]
