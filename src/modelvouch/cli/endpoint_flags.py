"""Settings for a first audit, from flags instead of a file."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from yarl import URL

from modelvouch.config.documents import validate
from modelvouch.config.environment import Environment
from modelvouch.config.loading import DEFAULT_PATH, Config, load_config
from modelvouch.config.settings import Endpoint
from modelvouch.errors import InputError


@dataclass(frozen=True)
class Flags:
    """The values of --ROLE-url, --ROLE-model, --ROLE-key-env and --ROLE-protocol."""

    role: str
    urls: list[str]
    models: list[str]
    key_envs: list[str]
    protocols: list[str]

    @classmethod
    def given(cls, role: str, flags: Mapping[str, Any]) -> Self:
        """From the command's parameters, where the reference's are one value and not a list."""
        values = (flags[f"{role}_{name}"] for name in ("url", "model", "key_env", "protocol"))
        return cls(role, *([each] if isinstance(each, str) else each or [] for each in values))

    def __bool__(self) -> bool:
        return bool(self.urls or self.models or self.key_envs or self.protocols)


def config_from_flags(
    reference: Flags, candidates: Flags, config: Path | None, *, has_a_log: bool = False
) -> Config:
    named = (reference.urls and reference.models) if reference else candidates.models
    if has_a_log and (candidates or not named):
        raise InputError(
            "With --traffic the log names the hosts. Give only --reference-url and "
            "--reference-model, or --reference-weights."
        )
    if not (has_a_log or (named and candidates.urls)):
        raise InputError(
            "To audit without a config file, give --reference-url, --reference-model and at least "
            "one --candidate-url. With no live reference, give --candidate-model instead."
        )
    for flags in (reference, candidates):
        _check(flags)
    model = [*reference.models, ""][0]
    trusted = dict(zip(["reference"], _endpoints(reference, model), strict=False))
    others = _endpoints(candidates, model)
    file = load_config(config or (DEFAULT_PATH if DEFAULT_PATH.exists() else {}))
    given = load_config(
        {
            "state_dir": str(file.state_dir),
            "endpoints": trusted | dict(zip(_names(others), others, strict=True)),
            "audit": {"reference": "reference"} if trusted else {},
        }
    )
    # Naming a host by flag must not send it what the file says to redact.
    return replace(given, settings=given.settings.model_copy(update={"guard": file.settings.guard}))


def _check(flags: Flags) -> None:
    """Try each value as a setting on its own, so that a mistake is reported under its flag."""
    sound = {"base_url": "http://localhost", "model": "model"}
    for flag, key, values in (
        ("url", "base_url", flags.urls),
        ("model", "model", flags.models),
        ("protocol", "protocol", flags.protocols),
    ):
        for value in values:
            validate(Endpoint, sound | {key: value}, source=f"--{flags.role}-{flag}")


def _endpoints(flags: Flags, default_model: str) -> list[dict[str, Any]]:
    def each(values: list[str], flag: str, default: str, *, shared: bool) -> list[str]:
        if len(values) == len(flags.urls):
            return values
        if not values or (shared and len(values) == 1):
            return (values or [default]) * len(flags.urls)
        none = "" if shared else ' ("" for a host that needs no key)'
        raise InputError(
            f"There are {len(flags.urls)} --{flags.role}-url and {len(values)} "
            f"--{flags.role}-{flag}. Give one for each URL, in the same order{none}."
        )

    return [
        {"base_url": url, "model": model, "api_key": _key(name, flags.role), "protocol": protocol}
        for url, model, name, protocol in zip(
            flags.urls,
            each(flags.models, "model", default_model, shared=True),
            # One host's key must never reach another.
            each(flags.key_envs, "key-env", "", shared=False),
            each(flags.protocols, "protocol", "openai", shared=True),
            strict=True,
        )
    ]


def _key(variable: str, role: str) -> str | None:
    if not variable:
        return None
    written = f"${{{variable}}}"
    is_set = (
        variable.isidentifier() and variable.isascii() and not Environment(Path()).unset(written)
    )
    # Anything that does not look like a name may be the key itself, so it is not repeated.
    if not is_set and not re.fullmatch(r"[A-Z][A-Z0-9]{,15}(_[A-Z0-9]{1,16})*", variable):
        raise InputError(
            f"--{role}-key-env names no variable that is set. Give the name of the variable that "
            "holds the key, without a $, as in MY_API_KEY."
        )
    return written


def _names(endpoints: list[dict[str, Any]]) -> list[str]:
    """The plainest names that tell the candidates apart."""
    if len(endpoints) == 1:
        return ["candidate"]
    hosts = [URL(each["base_url"]).host_port_subcomponent or "" for each in endpoints]
    for names in (hosts, [each["model"] for each in endpoints]):
        if len(set(names) - {"", "reference"}) == len(endpoints):
            return names
    return [f"candidate-{number}" for number in range(1, len(endpoints) + 1)]
