"""What a user can ask of an audit. `audit()` takes these fields as its keywords."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self


@dataclass(frozen=True, kw_only=True)
class AuditOptions:
    """An option that is left out has its value from the config, or else its default."""

    candidates: Sequence[str] = ()
    reference: str | None = None
    control: str | None = None
    methods: Sequence[str] = ()
    tolerance: str | float | None = None
    temperature: float | None = None
    top_p: float | None = None
    max_context: int | None = None
    accept: Sequence[str] = ()
    diagnose: bool | None = None  # None: only if the methods are left to the audit
    reference_file: str | os.PathLike[str] | None = None
    reference_weights: str | os.PathLike[str] | None = None
    traffic: str | os.PathLike[str] | None = None
    rank: bool = False
    prompts: str | os.PathLike[str] | None = None
    max_requests: int | None = None
    max_cost: float | None = None
    seed: int | None = None
    resume: bool | str = False
    openrouter: str | None = None
    include_tags: Sequence[str] = ()
    exclude_tags: Sequence[str] = ()
    provider_limit: int = 0

    def __post_init__(self) -> None:
        for each in fields(self):
            value = getattr(self, each.name)
            if each.default == () and isinstance(value, str):  # One name stands for a list of one.
                object.__setattr__(self, each.name, [value])

    @classmethod
    def from_flags(cls, flags: Mapping[str, Any]) -> Self:
        """From a command's parameters. Those that name no option, or are None, are ignored."""
        names = (each.name for each in fields(cls))
        return cls(**{name: flags[name] for name in names if flags.get(name) is not None})
