"""`${VARIABLE}` in settings, from the environment and `.env` files."""

import io
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dotenv import dotenv_values

from modelvouch.config.documents import VARIABLE, read_text
from modelvouch.credentials import SECRET_NAME


class Environment:
    """The process's variables, then `.env` beside the config, then `.env` in the working folder."""

    def __init__(self, folder: Path, defaults: Mapping[str, str] | None = None) -> None:
        self._values = dict(defaults or {})
        self.secrets: set[str] = set()
        for path in (Path(".env"), folder / ".env"):
            if path.is_file():
                self.add(dotenv_values(stream=io.StringIO(read_text(path, what="file"))))
        self.add(os.environ)

    def add(self, values: Mapping[str, str | None]) -> None:
        # An empty variable counts as unset: that is how CI systems pass a missing secret.
        self._values |= {name: v.strip() for name, v in values.items() if v and v.strip()}

    def get(self, name: str) -> str | None:
        return self._values.get(name)

    def expand(self, node: object) -> Any:
        """Copy settings with variables filled in. Unset ones stay as written."""
        if isinstance(node, Mapping):
            return {str(key): self.expand(value) for key, value in node.items()}
        if isinstance(node, list):
            return [self.expand(item) for item in node]
        return VARIABLE.sub(self._fill, node) if isinstance(node, str) else node

    def unset(self, node: object) -> list[str]:
        """The unset variables that these settings name."""
        return [name for name in VARIABLE.findall(str(node)) if name not in self._values]

    def _fill(self, match: re.Match[str]) -> str:
        value = self._values.get(match[1])
        if value and SECRET_NAME.search(match[1]):
            self.secrets.add(value)
        return value or match[0]
