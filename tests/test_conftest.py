"""The skip rule and the fixtures, run in a checkout of their own."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
NEEDY_TESTS = """
def test_browser(page): raise AssertionError
def test_engine(engine_models): raise AssertionError
def test_data(shared): raise AssertionError
"""
NEEDY_MODULE = "import pytest; pytest.importorskip('no_such_module')"
MIXED_TESTS = """
import asyncio
async def test_before(): assert await asyncio.sleep(0, "done") == "done"
def test_page(page): assert page.evaluate("1 + 1") == 2
async def test_after(): assert await asyncio.sleep(0, "done") == "done"
"""


def run_tests(folder, modules, **environment):
    checkout = folder / "checkout"
    shutil.copytree(ROOT / "benchmarks/engine", checkout / "benchmarks/engine")
    (checkout / "tests/store").mkdir(parents=True)
    for name in ("pyproject.toml", "tests/conftest.py", "tests/store/postgresql.py"):
        shutil.copy(ROOT / name, checkout / name)
    (checkout / "tests/fixtures.py").touch()
    for number, source in enumerate(modules):
        (checkout / f"tests/test_{number}.py").write_text(source)
    return subprocess.run(
        [sys.executable, "-m", "pytest", "--continue-on-collection-errors"],
        cwd=checkout,
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )


@pytest.mark.parametrize(
    ("ci", "code", "summary"), [("", 0, "4 skipped"), ("true", 1, "1 skipped, 3 errors")]
)
def test_a_bare_machine_skips_visibly_except_in_ci(tmp_path, ci, code, summary):
    result = run_tests(tmp_path, [NEEDY_TESTS, NEEDY_MODULE], CI=ci, PATH=str(tmp_path))
    assert (result.returncode, summary in result.stdout) == (code, True), result.stdout
    for reason in ("needs Chromium", "make engine", "needs the data folder"):
        assert reason in result.stdout
    assert not (tmp_path / "checkout/.cache").exists()


@pytest.mark.browser
def test_browser_tests_and_async_tests_share_a_process(tmp_path):
    assert "3 passed" in run_tests(tmp_path, [MIXED_TESTS]).stdout
