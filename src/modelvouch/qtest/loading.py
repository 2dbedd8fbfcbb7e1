"""Reading a QTest config."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

from modelvouch.config.documents import Model, read_text, read_yaml, validate
from modelvouch.config.environment import Environment
from modelvouch.errors import InputError
from modelvouch.qtest.settings import DATA_VARIABLE, Afl, Report, Suite, unknown_keys

BUNDLED = Path(__file__).with_name("configs")
Tell: TypeAlias = Callable[[str], None]


@dataclass(frozen=True, kw_only=True)
class Source:
    """A config whose variables are filled in, and somewhere to send warnings."""

    label: str
    document: Mapping[str, Any]  # as it was written
    values: dict[str, Any]
    environment: Environment
    tell: Tell

    def path(self, text: str | Path) -> Path:
        return Path(self.environment.expand(str(text))).expanduser()

    def read(self, model: type[Model], *location: str | int) -> Model:
        """The settings at that place."""
        values: Any = self.values
        for step in location:
            values = values[step]
        if not location:
            values = {key: value for key, value in values.items() if key != "report"}
        settings = validate(model, values, source=self.label, document=self.document, at=location)
        for warning in unknown_keys(settings, "".join(f"{step}." for step in location)):
            self.tell(f"Warning: {warning}")
        return settings

    def afl(self) -> tuple[Afl, dict[str, Any]]:
        """The settings, and the values that they were read from."""
        if "afl" in self.values:
            return self.read(Afl, "afl"), self.values["afl"]
        if "tests" in self.values or "tester" in self.values:
            raise InputError(f"{self.label} is an EFL config. Use `modelvouch qtest run`.")
        return self.read(Afl), self.values

    def suites(self) -> list[Suite]:
        tests = self.values.get("tests")
        if isinstance(tests, list):
            return [self.read(Suite, "tests", index) for index in range(len(tests))]
        if tests is not None:
            return [self.read(Suite, "tests")]
        if "tester" not in self.values and {"afl", "reference"} & self.values.keys():
            raise InputError(f"{self.label} is an AFL config. Use `modelvouch qtest afl-run`.")
        return [] if self.values.keys() - {"tests"} == {"report"} else [self.read(Suite)]

    def report(self) -> Report | None:
        return None if self.values.get("report") is None else self.read(Report, "report")


def open_environment(folder: Path = Path()) -> Environment:
    return Environment(folder, defaults={DATA_VARIABLE: "runtime"})


def load(path: Path, tell: Tell) -> Source:
    document = read_yaml(path) if path.suffix.lower() in (".yaml", ".yml") else _read_json(path)
    return source_of(document, str(path), open_environment(path.parent), tell)


def source_of(
    document: Mapping[str, Any], label: str, environment: Environment, tell: Tell
) -> Source:
    for name in dict.fromkeys(environment.unset(document)):
        tell(f"Warning: the variable {name} is unset, so ${{{name}}} stays as written.")
    values = environment.expand(document)
    return Source(label=label, document=document, values=values, environment=environment, tell=tell)


def _read_json(path: Path) -> Mapping[str, Any]:
    remedy = "A YAML config's name must end in .yaml or .yml."
    try:
        document = json.loads(read_text(path, what="config file"))
    except json.JSONDecodeError as error:
        raise InputError(
            f"{path}, line {error.lineno} is not JSON: {error.msg}. {remedy}"
        ) from None
    except (ValueError, RecursionError):
        raise InputError(f"{path} holds a value that is too long or too deep.") from None
    if not isinstance(document, dict):
        raise InputError(f"{path} holds no JSON object of settings. {remedy}")
    return document
