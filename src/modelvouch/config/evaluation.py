"""The `eval` section."""

from modelvouch.config.fields import Settings


class EvalSettings(Settings):
    pass
