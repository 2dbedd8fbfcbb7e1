"""The package as a stranger gets it."""

import ast
import json
import os
import re
import shlex
import subprocess
import sys
import tarfile
import tomllib
import venv
import zipfile
from importlib.metadata import packages_distributions

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from modelvouch.simulator import Faults, SimulatedHost, serve_in_thread
from tests.manual.pages import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
EXTRAS = {
    "bias": (
        "eval: {bias: {classifier: default}}",
        ["eval", ROOT / "examples/turns.jsonl", "--reference=reference", "--candidate=cheap"],
    ),
    "otlp": ("gateway: {listen: '127.0.0.1:0', traces: {url: 'URL'}}", ["serve"]),
    "postgresql": ("store: {url: 'postgresql://HOST/none'}", ["rollout", "status"]),
}


def names(requirements):
    return {canonicalize_name(Requirement(each).name) for each in requirements}


def imported_modules():
    for path in ROOT.glob("src/**/*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield node.module


def test_the_dependencies_are_what_the_source_imports():
    modules = {name.partition(".")[0] for name in imported_modules()}
    optional = {"opentelemetry", "psycopg", "safetensors", "torch", "transformers"}
    needed = modules - sys.stdlib_module_names - optional - {"modelvouch"}
    providers = packages_distributions()
    assert names(providers[module][0] for module in needed) == names(PROJECT["dependencies"])


@pytest.mark.install
def test_a_wheel_and_a_git_url_each_work_outside_the_checkout(tmp_path):
    def call(*command, code=0):
        environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, encoding="utf-8"
        )
        assert done.returncode == code, done.stdout + done.stderr
        return done

    # A repository of the files as they are now, committed or not.
    git = ("git", f"--git-dir={tmp_path}/source/.git", f"--work-tree={ROOT}")
    call("git", "init", "source")
    call(*git, "add", "--all")
    author = ("-c", "user.name=test", "-c", "user.email=test@example.com")
    call(*git, *author, "commit", "--no-gpg-sign", "--no-verify", "--message=Copy")
    tracked = set(call(*git, "ls-files", "-z").stdout.split("\0")) - {""}

    call(sys.executable, "-m", "build", "--outdir=dist", ROOT)  # The wheel is built from the sdist.
    [wheel], [sdist] = tmp_path.glob("dist/*.whl"), tmp_path.glob("dist/*.tar.gz")
    with zipfile.ZipFile(wheel) as archive:
        packed = {f"src/{name}" for name in archive.namelist() if ".dist-info/" not in name}
    assert packed == {name for name in tracked if name.startswith("src/")}
    with tarfile.open(sdist) as archive:
        assert {name.partition("/")[2] for name in archive.getnames()} - tracked == {"PKG-INFO"}

    venv.create(tmp_path / "venv", symlinks=True, with_pip=True)
    pip, modelvouch = tmp_path / "venv/bin/pip", tmp_path / "venv/bin/modelvouch"
    hosts = {"reference": SimulatedHost(), "cheap": SimulatedHost(Faults(weight_noise=0.5))}
    with serve_in_thread(hosts) as server:
        endpoints = {name: {"base_url": server.base_url, "model": name} for name in hosts}
        config = f"endpoints: {json.dumps(endpoints)}\n"
        for source in (wheel, f"git+{(tmp_path / 'source').as_uri()}"):
            call(pip, "uninstall", "--yes", "modelvouch")
            call(pip, "install", "--no-compile", f"--constraint={ROOT}/constraints.txt", source)
            assert re.search(r"^q4_0 +fail", call(modelvouch, "demo").stdout, re.MULTILINE)
            (tmp_path / "modelvouch.yaml").write_text(config)
            audit = call(modelvouch, "audit", "--reference=reference", "--json", code=1)
            [candidate] = json.loads(audit.stdout)["candidates"]
            assert (candidate["verdict"], candidate["failures"]) == ("fail", 0)

        # Each stops before it connects, so the simulator's address serves for all.
        for extra, (section, command) in EXTRAS.items():
            section = section.replace("HOST", server.base_url.split("/")[2])
            (tmp_path / "modelvouch.yaml").write_text(
                config + section.replace("URL", server.base_url)
            )
            advice = call(modelvouch, *command, code=2).stderr.partition("run: ")[2]
            python, *words = shlex.split(advice)
            assert python.startswith(str(tmp_path / "venv/bin/python"))
            assert words[:3] == ["-m", "pip", "install"]
            assert names(words[3:]) == names(PROJECT["optional-dependencies"][extra])
