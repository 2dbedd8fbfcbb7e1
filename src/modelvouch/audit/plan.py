"""An audit's protocol: everything that has to stay the same for its answers to be pooled."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime

import msgspec

from modelvouch.audit.prompts.source import PromptSet, PromptSource
from modelvouch.audit.results import Advertised
from modelvouch.config.capabilities import Manner
from modelvouch.endpoints.profiles import PROFILES
from modelvouch.errors import InputError
from modelvouch.runs.session import PreparedRun
from modelvouch.scoring.servers import Way
from modelvouch.stats.afl import OTHER, Estimator
from modelvouch.wire.chat import PrefixStyle

AUDIT, RECORD = "audit", "record"  # the commands that make such runs
# The most that an audit may risk failing any faithful candidate, all methods together.
ALPHA = 0.05
# Which requests the methods send. Evidence holds no answers to those of a later edition.
EDITION = 2
SAME_PRECISION, SAME_MODEL = "same-precision", "same-model"
A_LOG = "a log"  # in place of the URL of a host that is sent nothing
LOGGED_AT = "logged"  # among the headers of a reply from a log: its time


class SamplingDesign(msgspec.Struct, frozen=True, kw_only=True):
    temperature: float = 1.0
    top_p: float | None = 1.0
    reference_temperature: float | None = None  # if its logprobs are to be asked at another
    top_logprobs: int = 20
    prefix_styles: tuple[PrefixStyle, ...] = PROFILES["generic"].prefix_styles
    baseline: bool = True  # False samples the reference only to check an accusation


class AflContext(msgspec.Struct, frozen=True, kw_only=True):
    """A prompt whose first token is counted. With no labels, the likeliest tokens are used."""

    id: str
    prompt: str
    labels: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        distinct = {label.strip() for label in self.labels} - {"", OTHER}
        if len(distinct) < len(self.labels):
            raise InputError(
                f"Context {self.id!r} has a label that is repeated, blank or {OTHER}. Remove it."
            )


class AflDesign(msgspec.Struct, frozen=True, kw_only=True):
    contexts: tuple[AflContext, ...] = ()  # none: chosen from built-in ones or the audit's prompts
    estimator: Estimator = Estimator()

    def __post_init__(self) -> None:
        for name, times in Counter(each.id for each in self.contexts).items():
            if times > 1:
                raise InputError(f"Two contexts have the id {name!r}. Give each its own.")


class EflDesign(msgspec.Struct, frozen=True, kw_only=True):
    questions: tuple[str, ...] = ()  # asked in turn; none: the audit's prompts
    max_tokens: int = 64
    digits: int | None = None  # score up to this many digits, and skip answers with too few


class ScoringDesign(msgspec.Struct, frozen=True, kw_only=True):
    ways: tuple[Way, ...] = ()  # in which the reference may be able to score
    # The rest is for logs, by host: the replies drawn, the ways in which they were sampled, and
    # those that were left out, by reason.
    logged: dict[str, int] = {}
    groups: dict[str, int] = {}
    skipped: dict[str, dict[str, int]] = {}
    temperature: float | None = None  # of a request that sets none


class Roles(msgspec.Struct, frozen=True, kw_only=True):
    reference: str  # empty if there is none
    control: str | None
    candidates: tuple[str, ...]

    @property
    def endpoints(self) -> tuple[str, ...]:
        return (*filter(None, [self.reference, self.control]), *self.candidates)


class AuditPlan(Roles, frozen=True, kw_only=True):
    methods: tuple[str, ...]
    tolerance: str
    rank: bool
    seed: int
    prompts: PromptSet
    sampling: SamplingDesign = SamplingDesign()
    afl: AflDesign = AflDesign()
    efl: EflDesign = EflDesign()
    scoring: ScoringDesign | None = None  # if the reference may be asked to score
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
    level_asked: bool = False  # otherwise `tolerance` gives way to the sharpest that can be tested
    edition: int = 1

    @property
    def has_local_reference(self) -> bool:
        return bool(self.scoring and "weights" in self.scoring.ways)


@dataclass(frozen=True, kw_only=True)
class PreparedAudit(PreparedRun[AuditPlan]):
    prompts: PromptSource
    command: str = AUDIT
