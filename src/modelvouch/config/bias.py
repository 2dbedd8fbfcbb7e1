"""Settings that choose the bias detector."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from modelvouch.config.fields import AsTyped, Name, Names, Settings


class BiasSettings(Settings):
    classifier: Name | None = None  # `default`, a hub name or a folder
    revision: Annotated[Name, AsTyped] | None = None
    labels: Names = ()  # the classifier's labels that mean bias
    threshold: Annotated[float, Field(gt=0, lt=1)] = 0.5
    judge: Name | None = None  # an endpoint's name

    @model_validator(mode="after")
    def _one_detector(self) -> Self:
        if self.classifier and self.judge:
            raise ValueError("should set classifier or judge, not both")
        if self.classifier in (None, "default") and (self.revision or self.labels):
            raise ValueError("should set revision and labels only for a classifier of your own")
        return self
