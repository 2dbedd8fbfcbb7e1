"""Choose the detector that the settings name."""

from pathlib import Path

from modelvouch.config.bias import BiasSettings
from modelvouch.errors import InputError
from modelvouch.evaluation.bias.detector import BiasDetector
from modelvouch.evaluation.bias.judge import Ask, Judge


def open_detector(settings: BiasSettings, folder: Path, ask: Ask) -> BiasDetector | None:
    """Return None if no detector is set. A classifier's path is relative to `folder`."""
    if settings.classifier:
        raise InputError("This build has no local bias classifier. Set a judge instead.")
    return Judge(settings.judge, ask) if settings.judge else None
