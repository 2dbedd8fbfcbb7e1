"""Simulated hosts, and the command: in this process, or in its own for signals and streams."""

import os
import signal
import subprocess
import sys
from contextlib import AsyncExitStack, ExitStack

import pytest
from typer.testing import CliRunner

from modelvouch.cli import app
from tests.endpoints.router import open_router
from tests.gateway.stage import Stage
from tests.rollout.migration import Migration
from tests.runs.world import KEY, open_world
from tests.store.postgresql import run_postgresql


@pytest.fixture
def world(tmp_path, monkeypatch):
    with open_world(tmp_path, monkeypatch) as world:
        yield world


@pytest.fixture
def run(world):
    """Run the command line. The config file is written first if there is a candidate."""

    def run(*arguments):
        if len(world.endpoints) > 1:
            world.save()
        return CliRunner().invoke(app, [str(each) for each in arguments], catch_exceptions=False)

    return run


@pytest.fixture
def spawn(world):
    with ExitStack() as stack:

        def spawn(*arguments, before="", **settings):
            world.save()
            # A test run started in the background ignores SIGINT, and its children would too.
            setup = f"import signal; signal.signal({signal.SIGINT:d}, signal.default_int_handler)"
            program = f"{setup}\n{before}\nimport modelvouch.__main__"
            # Writing is buffered and compiled code is kept, as on a user's machine.
            unusual = ("PYTHONUNBUFFERED", "PYTHONDONTWRITEBYTECODE")
            environment = {name: v for name, v in os.environ.items() if name not in unusual}
            process = subprocess.Popen(
                [sys.executable, "-c", program, *arguments],
                encoding="utf-8",
                env=environment | settings.pop("env", {}),
                **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | settings,
            )
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        yield spawn


@pytest.fixture
def router(world, monkeypatch):
    with open_router() as router:
        monkeypatch.setenv("OPENROUTER_BASE_URL", router.url)
        monkeypatch.setenv("OPENROUTER_API_KEY", KEY)
        yield router


@pytest.fixture
async def stage(tmp_path):
    async with AsyncExitStack() as stack:
        stage = Stage(tmp_path, stack)
        await stage.open()
        yield stage


@pytest.fixture(scope="session")
def postgresql():
    with run_postgresql() as server:
        yield server


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.postgresql)])
def store_url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/store.db"
    return request.getfixturevalue("postgresql").new_database()


@pytest.fixture
def migration(stage):
    return Migration(stage)
