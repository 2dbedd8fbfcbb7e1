"""Options that several commands take."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Option

ConfigOption = Annotated[
    Path | None,
    Option("--config", metavar="FILE", help="The config file. Default: modelvouch.yaml."),
]
JsonOption = Annotated[bool, Option("--json", help="Print the result as one JSON document.")]
HtmlOption = Annotated[
    Path | None,
    Option("--html", metavar="FILE", help="Write the report as one self-contained page."),
]
CsvOption = Annotated[
    Path | None, Option("--csv", metavar="FILE", help="Write a table for spreadsheets.")
]
ReferenceOption = Annotated[str | None, Option(metavar="NAME", help="The endpoint you trust.")]
ControlOption = Annotated[
    str | None, Option(metavar="NAME", help="An endpoint known to be honest.")
]
MethodOption = Annotated[
    list[str] | None,
    Option(
        "--method",
        metavar="METHOD",
        help="score, divergence, two-sample, afl, efl or checks. Repeatable. Default: checks, and "
        "what the endpoints support.",
    ),
]
ToleranceOption = Annotated[
    str | None,
    Option(
        metavar="LEVEL",
        help="same-precision, 8-bit, same-model or a number. Default: the sharpest.",
    ),
]
TemperatureOption = Annotated[
    float | None,
    Option(
        metavar="T",
        help="Temperature for methods that sample, or a logged host's default. Default: 1.",
    ),
]
TopPOption = Annotated[
    float | None, Option(metavar="P", help="top_p for methods that sample. Default: 1.")
]
MaxContextOption = Annotated[
    int | None, Option(metavar="TOKENS", help="The longest prompt to check. Default: 32000.")
]
AcceptOption = Annotated[
    list[str] | None, Option(metavar="KIND", help="A kind of finding to accept. Repeatable.")
]
ReferenceFileOption = Annotated[
    Path | None, Option(metavar="FILE", help="Answers from `record`, in place of a live reference.")
]
DryRunOption = Annotated[
    bool, Option("--dry-run", help="Estimate requests and cost, and send nothing.")
]
PromptsOption = Annotated[
    Path | None,
    Option(metavar="FILE", help="Prompts as JSON Lines or CSV. Default: generated ones."),
]
MaxCostOption = Annotated[
    float | None, Option(metavar="AMOUNT", help="The most that the run may spend. Needs prices.")
]
SeedOption = Annotated[
    int | None, Option(metavar="N", help="Seed of the prompts. Default: random.")
]


def config_flag(config: Path | None) -> str:
    """What a suggested command needs in order to use the same config file."""
    return f" --config {shlex.quote(str(config))}" if config else ""
