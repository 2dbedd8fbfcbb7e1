"""`modelvouch init`: write a commented config file."""

from pathlib import Path

import typer

from modelvouch.cli.options import ConfigOption, config_flag
from modelvouch.errors import InputError


def init(config: ConfigOption = None) -> None:
    """Write a commented modelvouch.yaml."""
    from importlib.resources import files

    from modelvouch.config.loading import DEFAULT_PATH

    path: Path = config or DEFAULT_PATH
    try:
        if not path.parent.exists():
            path.parent.mkdir(parents=True)
        with path.open("xb") as file:
            file.write(files("modelvouch.config").joinpath("template.yaml").read_bytes())
    except FileExistsError:
        raise InputError(
            f"{path} already exists. Edit it, or name another with --config."
        ) from None
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Name another.") from None
    flag = config_flag(config)
    typer.echo(
        f"Wrote {path}. Put your endpoints in it, then run `modelvouch audit --dry-run{flag}`."
    )
