"""From a config file, or the same settings as a mapping, to a `Config`."""

import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

from modelvouch.config.documents import read_yaml, unset_message, validate
from modelvouch.config.environment import Environment
from modelvouch.config.settings import Endpoint, FileSettings
from modelvouch.errors import InputError, suggest

DEFAULT_PATH = Path("modelvouch.yaml")
# An audit must not need the gateway's secrets.
_SERVING = ("gateway", "store")
ConfigSource: TypeAlias = str | os.PathLike[str] | Mapping[str, Any]


@dataclass(frozen=True, kw_only=True)
class Config:
    settings: FileSettings
    folder: Path  # where relative paths start
    state_dir: Path
    unset: Mapping[str, list[str]]  # by endpoint, the variables it lacks
    unset_for_serving: Mapping[str, list[str]] = field(default_factory=dict)  # by section
    environment: Environment = field(repr=False)

    @property
    def secrets(self) -> frozenset[str]:
        """The values of the file's variables that are named like keys."""
        return frozenset(self.environment.secrets)

    def endpoint(self, name: str) -> Endpoint:
        """An endpoint that is about to be used, so its variables must be set."""
        if name not in self.settings.endpoints:
            raise InputError(
                f"No endpoint is named {name!r}. {suggest(name, self.settings.endpoints)}"
            )
        if missing := self.unset.get(name):
            raise InputError(unset_message(f"Endpoint {name!r}", missing[0]))
        return self.settings.endpoints[name]

    def require(self, *sections: str) -> None:
        """Sections that are about to be used, so their variables must be set."""
        for section in sections:
            if missing := self.unset_for_serving.get(section):
                raise InputError(unset_message(f"Setting {section!r}", missing[0]))


def load_config(source: ConfigSource = DEFAULT_PATH, *, only: Collection[str] = ()) -> Config:
    """Read and check settings, or some sections. Relative paths start from the file's folder."""
    if isinstance(source, Mapping):
        document, folder, label = source, Path(), "Settings"
    else:
        path = Path(source)
        if not path.exists():
            raise InputError(
                f"There is no config file {path}. Write one with `modelvouch init`, "
                "or name another with --config."
            )
        document, folder, label = read_yaml(path), path.parent, str(path)
    if only:
        document = {key: value for key, value in document.items() if key in only}
    environment = Environment(folder)
    for key, value in document.items():
        if key not in ("endpoints", *_SERVING) and (missing := environment.unset(value)):
            raise InputError(unset_message(f"Setting {key!r}", missing[0]))
    settings = validate(FileSettings, environment.expand(document), source=label, document=document)
    endpoints = document.get("endpoints") or {}
    return Config(
        settings=settings,
        folder=folder,
        state_dir=folder / settings.state_dir.expanduser(),
        unset={str(name): environment.unset(values) for name, values in endpoints.items()},
        unset_for_serving={key: environment.unset(document.get(key)) for key in _SERVING},
        environment=environment,
    )


def find_state_dir(path: Path | None) -> Path:
    """The state folder, for work that can also be done with no config file."""
    if path is None and not DEFAULT_PATH.exists():
        return FileSettings().state_dir
    return load_config(path or DEFAULT_PATH).state_dir
