"""The manual: its links lead somewhere, and the commands that it shows are ones that Tripmark has."""

import re
import shlex
from pathlib import Path

import click
import pytest

from tripmark.commands import cli

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_links_lead_somewhere(page):
    prose = re.sub(r"(?s)```.*?```", "", page.read_text())
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


@each_page
def test_shown_commands_have_those_options(page):
    shell = "".join(re.findall(r"(?s)```sh\n(.*?)```", page.read_text())).replace("\\\n", " ")
    for line in re.findall(r"(?m)^(?:sudo )?tripmark (.*)", shell):
        command, words = cli, shlex.split(line, comments=True)
        while isinstance(command, click.Group):
            command = command.get_command(click.Context(command), words.pop(0))
            assert command, line
        given, _, _ = command.make_parser(click.Context(command)).parse_args(words)
        assert {option.name for option in command.params if option.required} <= given.keys(), line


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"\]\(docs/([\w-]+\.md)\)", PAGES[0].read_text()))
    assert listed == {page.name for page in PAGES[1:]}
