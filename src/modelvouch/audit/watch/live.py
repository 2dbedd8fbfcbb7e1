"""The gateway's own traffic, for a watch to score."""

from collections.abc import Mapping
from contextlib import closing
from datetime import datetime

from modelvouch.audit.traffic import Served
from modelvouch.config.loading import Config
from modelvouch.wire.chat import request_from


def fresh_traffic(
    config: Config, read_to: Mapping[str, datetime], most: int
) -> dict[str, list[Served]]:
    """By endpoint, the latest replies since that time. Raises `InputError` and `RunError`."""
    from modelvouch.store.database import Database, locate
    from modelvouch.store.replies import Vault, reply_keys
    from modelvouch.store.traffic import read_traffic

    with closing(Database(locate(config))) as database:
        if not database.is_current():  # No gateway of this version has run.
            return {}
        vault = Vault(reply_keys(config))
        return {
            name: [
                Served(name, "", request_from(each.body, 1), each.reply, each.created, each.lost)
                for each in read_traffic(database, vault, name, after, most)
            ]
            for name, after in read_to.items()
        }
