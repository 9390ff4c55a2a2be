"""The docs' links lead somewhere, and their flags exist."""

import re

import pytest
from suite import ROOT

from proctor.cli.report import FORMATS

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
FLAG = re.compile(r"(?<![\w-])--[a-z][a-z-]*[a-z](?![\w-])")
OTHER_PROGRAMS_FLAGS = {
    *("--dist", "--ff", "--junitxml", "--lf", "--maxfail", "--pdb", "--timeout", "--tx"),  # pytest
    *("--attach", "--ctrf", "--help", "--include", "--print", "--variant"),
    *("--evalscope", "--inspect", "--lm-eval"),  # bench/speed.py makes a flag of each peer.
    *("--name", "--no-name"),  # Any flag, in the reference.
}


def prose(page):
    return re.sub(r"(?s)```.*?```", "", page.read_text(encoding="utf-8"))


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def leads_somewhere(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_to_a_file_and_a_heading(page):
    links = re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(page))
    assert [link for link in links if not leads_somewhere(page, link)] == []


def test_every_flag_exists():
    scripts = [*ROOT.glob("proctor/**/*.py"), *ROOT.glob("bench/*.py")]
    code = "".join(script.read_text(encoding="utf-8") for script in scripts)
    known = set(FLAG.findall((ROOT / "docs/options.md").read_text(encoding="utf-8")))
    known |= {flag.replace("--no-", "--") for flag in known}
    known |= {*re.findall(r'"(--[a-z-]+)"', code), *(f"--{name}" for name in FORMATS)}
    text = "".join(page.read_text(encoding="utf-8") for page in PAGES if page.stem != "CHANGELOG")
    shown = {flag.replace("--proctor-", "--") for flag in FLAG.findall(text)}
    assert sorted(shown - known - OTHER_PROGRAMS_FLAGS) == []
