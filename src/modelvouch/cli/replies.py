"""`modelvouch replies`: the replies that the gateway has stored."""

from pathlib import Path
from typing import Annotated

import typer

from modelvouch.cli.options import ConfigOption
from modelvouch.cli.output import say
from modelvouch.errors import InputError, RunError

_NO_KEY = "Add the key that they were stored under to store.replies.keys."


def export(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A new JSON Lines file.")],
    config: ConfigOption = None,
) -> None:
    """Decrypt the stored replies, which are redacted, into a file."""
    from datetime import timedelta

    import msgspec

    from modelvouch.clock import Clock
    from modelvouch.config.loading import DEFAULT_PATH, load_config
    from modelvouch.credentials import open_private
    from modelvouch.store.database import open_store
    from modelvouch.store.replies import Vault, reply_keys

    settings = load_config(config or DEFAULT_PATH)
    if file.exists():
        raise InputError(f"{file} already exists. Name another file.")
    since = Clock().now() - timedelta(seconds=settings.settings.store.replies.retention)
    written = unreadable = 0
    with open_store(settings) as database, open(file, "xb", opener=open_private) as output:
        for sample in Vault(reply_keys(settings)).read(database, since):
            output.write(msgspec.json.encode(sample) + b"\n" if sample else b"")
            written, unreadable = written + bool(sample), unreadable + (not sample)
    say(f"Wrote {written:,} to {file}")
    if unreadable:
        raise RunError(f"{unreadable:,} more could not be read. {_NO_KEY}")


def rotate(config: ConfigOption = None) -> None:
    """Encrypt every stored reply under the first key, so that the others can go."""
    from modelvouch.config.loading import DEFAULT_PATH, load_config
    from modelvouch.store.database import open_store
    from modelvouch.store.replies import Vault, reply_keys

    settings = load_config(config or DEFAULT_PATH)
    with open_store(settings) as database:
        done, unreadable = Vault(reply_keys(settings)).rotate(database)
    say(f"{done:,} are now under the first key.")
    if unreadable:
        raise RunError(f"{unreadable:,} more could not be read. {_NO_KEY}")
