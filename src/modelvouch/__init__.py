"""Can this model endpoint take my traffic? Start from `modelvouch.audit.audit`."""

__version__ = "0.1.0"
