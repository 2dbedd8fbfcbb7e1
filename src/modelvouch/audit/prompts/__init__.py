"""Seeded random prompts: varied, open-ended, and too many for a host to memorise."""

from modelvouch.audit.prompts.stream import GENERATOR_VERSION, generate_prompts

__all__ = ["GENERATOR_VERSION", "generate_prompts"]
