"""The tutorial, the guides and the quick start, run as they are written."""

import shutil

import pytest

from tests.manual.pages import ROOT, blocks
from tests.manual.reader import SCRIPTS, commands, missing_line, open_reader

# CI runs the first itself, and tests/rollout the second.
RUN_ELSEWHERE = ("make test", "modelvouch demo rollout")


@pytest.fixture
def reader(tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    with open_reader(tmp_path) as reader:
        yield reader


@pytest.mark.slow
@pytest.mark.parametrize(
    ("page", "written"),
    [
        ("migration", ["scratch/migration/rollout-export/report.html"]),
        ("anthropic", ["app.log"]),
        ("tutorial", ["report.html"]),
        ("log-audit", ["shifty.html"]),
        ("choosing-a-host", ["hosts.csv", "south.html"]),
        ("ci", ["audit.html", "audit.json"]),
    ],
)
def test_a_page_does_what_it_shows(reader, tmp_path, page, written):
    reader.follow(f"docs/{page}.md")
    assert all((tmp_path / name).stat().st_size for name in written)
    assert reader.run("wait")[0] == 0, "the page stops all that it started"


@pytest.mark.slow
def test_the_quick_start_does_what_it_shows(reader, tmp_path):
    # A clone whose set-up is done: this environment stands in for its own.
    (tmp_path / ".venv").mkdir()
    (tmp_path / ".venv/bin").symlink_to(SCRIPTS)
    for name in ("Makefile", "pyproject.toml", "constraints.txt"):
        shutil.copy(ROOT / name, tmp_path)
    reader.replacements["make demo"] = "make --assume-old=.venv/installed-core demo"
    for port, role, domain in ((8001, "OFFICIAL", "com"), (8002, "RESELLER", "net")):
        reader.run(f"export {role}_API_KEY=key-of-{role}")
        host = f"example-model:api_key=key-of-{role}"
        reader.run(f"modelvouch simulate --port {port} --host {host} &")
        reader.replacements[f"https://api.example.{domain}"] = f"http://127.0.0.1:{port}"
    reader.follow("README.md", leave_out=RUN_ELSEWHERE, exact_numbers=True)
    pages = ("modelvouch-demo.html", "modelvouch-demo-log.html", "report.html")
    assert all((tmp_path / name).stat().st_size for name in pages)


def test_the_chinese_quick_start_has_the_same_commands_and_output():
    def substance(page):
        return [
            [code for code, _ in commands(block)] if block.language == "sh" else block.text
            for block in blocks(page)
        ]

    assert substance("README.zh.md") == substance("README.md")


@pytest.mark.parametrize(
    ("output", "missing"),
    [
        ("north   pass 0.25\nnoise\nsouth fail because", None),
        ("north fail 0.1\nsouth fail because", "north pass 0.1"),
        ("south fail because\nnorth pass 0.1", "south fail …"),
    ],
)
def test_the_reader_notices_other_words_and_another_order(output, missing):
    assert missing_line("north pass 0.1\n\nsouth fail …", output) == missing
