"""Options that several commands take."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

ConfigOption = Annotated[
    Path | None,
    typer.Option("--config", metavar="FILE", help="The config file. Default: modelvouch.yaml."),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print the result as one JSON document.")]
HtmlOption = Annotated[
    Path | None, typer.Option("--html", metavar="FILE", help="Write a self-contained page.")
]
CsvOption = Annotated[
    Path | None, typer.Option("--csv", metavar="FILE", help="Write a table for spreadsheets.")
]


def config_flag(config: Path | None) -> str:
    """What a suggested command needs in order to use the same config file."""
    return f" --config {shlex.quote(str(config))}" if config else ""
