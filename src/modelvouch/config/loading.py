"""From a config file, or the same settings as a mapping, to a `Config`."""

import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

from modelvouch.config.documents import validate
from modelvouch.config.environment import Environment
from modelvouch.config.fields import with_keys
from modelvouch.config.files import read_yaml, refuse_lookalikes
from modelvouch.config.rollout import DEFAULT, check_scopes
from modelvouch.config.settings import FORMAT, Endpoint, FileSettings, Weights
from modelvouch.errors import InputError, refuse_newer, suggest

DEFAULT_PATH = Path("modelvouch.yaml")
# An audit must not need the gateway's secrets.
_SERVING = ("gateway", "store")
ConfigSource: TypeAlias = str | os.PathLike[str] | Mapping[str, Any]


@dataclass(frozen=True, kw_only=True)
class Config:
    settings: FileSettings
    folder: Path  # where relative paths start
    path: Path | None = None  # of the file, if there is one
    state_dir: Path
    unset: Mapping[str, list[str]]  # by endpoint, the variables it lacks
    unset_for_serving: Mapping[str, list[str]] = field(default_factory=dict)  # by section
    weights: Mapping[str, str] = field(default_factory=dict)  # the endpoints that are local weights
    environment: Environment = field(repr=False)

    @property
    def secrets(self) -> frozenset[str]:
        """The values of the file's variables that are named like keys."""
        return frozenset(self.environment.secrets)

    def endpoint(self, name: str) -> Endpoint:
        """An endpoint that is about to be used, so its variables must be set."""
        if name in self.weights:
            raise InputError(
                f"{name!r} is local weights, which can only be a reference that scores."
            )
        if name not in self.settings.endpoints:
            raise InputError(
                f"No endpoint is named {name!r}. {suggest(name, self.settings.endpoints)}"
            )
        if missing := self.unset.get(name):
            raise InputError(self.environment.explain_unset(f"Endpoint {name!r}", missing[0]))
        return self.settings.endpoints[name]

    def require(self, *sections: str) -> None:
        """Sections that are about to be used, so their variables must be set."""
        for section in sections:
            if missing := self.unset_for_serving.get(section):
                raise InputError(self.environment.explain_unset(f"Setting {section!r}", missing[0]))


def load_config(
    source: ConfigSource = DEFAULT_PATH, *, only: Collection[str] = (), folder: Path = Path()
) -> Config:
    """Read and check settings, or some sections. Relative paths start from the file's folder."""
    if isinstance(source, Mapping):
        document, label = source, "Settings"
    else:
        path = Path(source)
        document, folder, label = _read(path), path.parent, str(path)
    try:
        sections = with_keys(document, FileSettings.known_keys())
    except ValueError as error:
        raise InputError(f"{label} {error}.") from None
    refuse_newer(label, "config", sections.get("format"), FORMAT)
    if only:
        sections = {key: value for key, value in sections.items() if key in only}
    elif not isinstance(source, Mapping):  # Only then must the whole file be right.
        refuse_lookalikes(document, path)
    environment = Environment(folder)
    for key, value in sections.items():
        if key not in ("endpoints", *_SERVING) and (missing := environment.unset(value)):
            raise InputError(environment.explain_unset(f"Setting {key!r}", missing[0]))
    written = sections.get("endpoints")
    named = written.items() if isinstance(written, Mapping) else ()
    endpoints = {str(name).strip(): each for name, each in named}
    values = environment.expand(sections)
    weights = _take_weights(values, label, environment)
    settings = validate(FileSettings, values, source=label, document=document, context=[*endpoints])
    if settings.rollout and DEFAULT in settings.rollouts:
        raise InputError(f"{label}: `rollout` is short for `rollouts.{DEFAULT}`. Keep one.")
    check_scopes(settings.named_rollouts, settings.gateway)
    return Config(
        settings=settings,
        folder=folder,
        path=None if isinstance(source, Mapping) else path,
        state_dir=folder / settings.state_dir.expanduser(),
        unset={name: environment.unset(each) for name, each in endpoints.items()},
        unset_for_serving={key: environment.unset(sections.get(key)) for key in _SERVING},
        weights=weights,
        environment=environment,
    )


def _take_weights(values: dict[str, Any], label: str, environment: Environment) -> dict[str, str]:
    """Out of `endpoints`, since nothing that serves or probes has a use for them."""
    found, written = {}, values.get("endpoints")
    for name, each in list(written.items()) if isinstance(written, dict) else ():
        if isinstance(each, dict) and "weights" in with_keys(each, Weights.known_keys()):
            if missing := environment.unset(each):
                raise InputError(environment.explain_unset(f"Endpoint {name!r}", missing[0]))
            source = f"{label}, endpoint {name!r}"
            found[str(name).strip()] = validate(Weights, each, source=source).weights
            del values["endpoints"][name]
    return found


def _read(path: Path) -> Mapping[Any, Any]:
    if path.exists():
        return read_yaml(path)
    remedy = "Write one with `modelvouch init`, or name another with --config"
    for alike in (Path(f"{path}.txt"), path.parent / f"{path.stem}.yml"):
        if alike.is_file():
            remedy = f"Rename {alike}, or name it with --config"
    raise InputError(f"There is no config file {path}. {remedy}.")


def find_state_dir(path: Path | None) -> Path:
    """The state folder, for work that can also be done with no config file."""
    if path is None and not DEFAULT_PATH.exists():
        return FileSettings().state_dir
    return load_config(path or DEFAULT_PATH).state_dir
