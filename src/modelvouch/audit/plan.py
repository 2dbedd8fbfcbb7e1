"""An audit's protocol: everything that has to stay the same for its answers to be pooled."""

from collections.abc import Sequence
from datetime import datetime

import msgspec

from modelvouch.audit.designs import AflDesign, EflDesign, SamplingDesign
from modelvouch.audit.prompts.source import PromptSet
from modelvouch.audit.results import Advertised
from modelvouch.config.capabilities import Manner
from modelvouch.config.loading import Config
from modelvouch.errors import InputError

# The most that an audit may risk failing any faithful candidate, all methods together.
ALPHA = 0.05
NO_REFERENCE = (
    "No reference is named. Give the endpoint that you trust with --reference, "
    "or as `audit: {reference: NAME}` in the config file."
)


class Roles(msgspec.Struct, frozen=True, kw_only=True):
    reference: str  # empty if there is none
    control: str | None
    candidates: tuple[str, ...]

    @property
    def endpoints(self) -> tuple[str, ...]:
        return (*filter(None, [self.reference, self.control]), *self.candidates)


class Plan(Roles, frozen=True, kw_only=True):
    methods: tuple[str, ...]
    tolerance: str
    rank: bool
    seed: int
    prompts: PromptSet
    sampling: SamplingDesign = SamplingDesign()
    afl: AflDesign = AflDesign()
    efl: EflDesign = EflDesign()
    # By method, a sample size that is fixed in advance: prompts, draws in each context, sequences.
    samples: dict[str, int] = {}
    advertised: dict[str, Advertised] = {}
    blinded: bool = False
    alpha: float = ALPHA
    diagnose: bool = False
    accept: tuple[str, ...] = ()  # kinds of finding
    max_context: int = 0  # in tokens, for the checks
    manners: dict[str, Manner] = {}  # from capabilities files
    recorded: datetime | None = None  # when, if the reference is a recording


def assign_roles(
    config: Config, reference: str | None, control: str | None, candidates: Sequence[str]
) -> Roles:
    """Arguments win over the config file. By default every other endpoint is a candidate."""
    settings = config.settings.audit
    known = config.settings.endpoints
    reference = reference or settings.reference or ""
    control = control or settings.control
    if control and not reference:
        raise InputError(NO_REFERENCE)
    trusted = {reference: "reference", control: "control"}
    if control == reference:
        trusted, control = {reference: "reference"}, None  # A rerun is the default control.
    for name in candidates:
        if name in trusted:
            raise InputError(
                f"{name!r} is the {trusted[name]}, so it cannot be a candidate too. Leave it out."
            )
    names = [name for name in candidates or settings.candidates or known if name not in trusted]
    roles = Roles(reference=reference, control=control, candidates=tuple(sorted(set(names))))
    for name in roles.endpoints:
        config.endpoint(name)
    if not names:
        raise InputError("There is no candidate to audit. Add an endpoint beside the reference.")
    return roles
