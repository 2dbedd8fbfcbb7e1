import pytest

from modelvouch.config.loading import load_config

ORION = "endpoints:\n  orion:\n    base_url: http://127.0.0.1:8001/v1\n    model: m\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """An empty working folder, so that a developer's own .env is never read."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def load(folder):
    """Load a file with one endpoint, `orion`, whose further settings start on line 5."""

    def load(*lines, start=ORION):
        text = start + "".join(f"    {line}\n" for line in lines)
        (folder / "modelvouch.yaml").write_bytes(text.encode())
        return load_config()

    return load
