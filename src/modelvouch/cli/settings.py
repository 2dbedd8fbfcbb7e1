"""`modelvouch settings`: explain the keys of the config file."""

from typing import Annotated

import typer

from modelvouch.errors import InputError, suggest


def settings(
    word: Annotated[
        str, typer.Argument(metavar="[WORD]", help="Only keys that hold this, such as gateway.")
    ] = "",
) -> None:
    """List the config file's keys, each with its default and its meaning."""
    from modelvouch.config.listing import list_settings

    every = list_settings()
    if not (found := [each for each in every if word.casefold() in each.key.casefold()]):
        words = {each.key.rpartition(".")[2] for each in every}
        raise InputError(f"No key holds {word!r}. {suggest(word, sorted(words))}")
    for each in found:
        choices = f" One of: {', '.join(each.choices)}." if each.choices else ""
        typer.echo(f"{each.key}: {each.default}".rstrip() + f"\n    {each.meaning}{choices}")
