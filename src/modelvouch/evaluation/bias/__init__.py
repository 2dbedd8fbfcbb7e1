"""Detectors of text that attacks people for a protected attribute."""

from modelvouch.evaluation.bias.detector import ATTRIBUTES, Bias, BiasDetector
from modelvouch.evaluation.bias.judge import Ask
from modelvouch.evaluation.bias.opening import open_detector

__all__ = ["ATTRIBUTES", "Ask", "Bias", "BiasDetector", "open_detector"]
