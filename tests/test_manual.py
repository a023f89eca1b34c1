"""The manual's links lead somewhere, and it leaves out no command or finding."""

import re
from pathlib import Path

import pytest

from sessionctl.cli.main import COMMANDS

TOP = Path(__file__).parents[1]
PAGES = [*TOP.glob("*.md"), *TOP.glob("docs/*.md")]


def prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text(encoding="utf-8"))


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / name if name else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_every_page_is_in_the_readme():
    readme = prose(TOP / "README.md")
    assert [page.name for page in TOP.glob("docs/*.md") if f"docs/{page.name}" not in readme] == []


def test_every_command_and_finding_is_in_the_reference():
    source = "".join(path.read_text(encoding="utf-8") for path in TOP.glob("sessionctl/**/*.py"))
    findings = re.findall(r'Finding\(\s*"([a-z-]+)"', source)
    documented = re.findall(r"`([a-z-]+)", prose(TOP / "docs/commands.md"))
    assert findings
    assert {*COMMANDS, *findings} - {*documented} == set()
