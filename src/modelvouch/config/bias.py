"""Settings that choose the bias detector."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from modelvouch.config.fields import AsTyped, Name, Settings


class BiasSettings(Settings):
    classifier: Name | None = None  # `default`, a hub name or a folder
    revision: Annotated[Name, AsTyped] | None = None
    threshold: Annotated[float, Field(gt=0, lt=1)] | None = None
    judge: Name | None = None  # an endpoint's name

    @model_validator(mode="after")
    def _one_detector(self) -> Self:
        if self.classifier and self.judge:
            raise ValueError("should set classifier or judge, not both")
        if not self.classifier and (self.revision or self.threshold):
            raise ValueError("should set classifier too, or leave out revision and threshold")
        return self
