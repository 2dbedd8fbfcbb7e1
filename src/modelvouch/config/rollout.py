"""The `rollout` section."""

from modelvouch.config.fields import Name, Settings


class RolloutSettings(Settings):
    reference: Name
    candidate: Name
