"""Every key of the config file with its default and its meaning, as the schema has them."""

from collections.abc import Iterator
from typing import NamedTuple

from modelvouch.config.schema import Schema, config_schema

_UNITS = (("d", 86400), ("h", 3600), ("m", 60))


class Setting(NamedTuple):
    key: str  # such as endpoints.NAME.price.input
    default: str  # as it would be written; empty if there is none
    choices: list[str]
    meaning: str


def list_settings() -> list[Setting]:
    schema = config_schema()
    groups, seen = schema["definitions"], dict[str, str]()

    def inside(node: Schema, path: str) -> Iterator[Setting]:
        if name := node.get("$ref", "").rpartition("/")[2]:
            if (first := seen.setdefault(name, path)) != path:
                yield Setting(f"{path}.*", "", [], f"As under {first}.")
                return
            node = groups[name]
        children = node.get("properties", {})
        if len(children) > 1 and not any("description" in each for each in children.values()):
            yield Setting(f"{path}.NAME", "", list(children), "Its settings, a margin, or off.")
            yield from inside(next(iter(children.values())), f"{path}.NAME")
            return
        for word, child in children.items():
            key = f"{path}.{word}".lstrip(".")
            meaning = child.get("description") or node["description"]
            yield Setting(key, _default(child), _choices(child), meaning)
            yield from inside(child, key)
        for each in node.get("anyOf", ()):
            yield from inside(each, path)
        if isinstance(values := node.get("additionalProperties"), dict):
            yield from inside(values, f"{path}.NAME")
        if "items" in node:
            yield from inside(node["items"], f"{path}[]")

    return list(inside(schema, ""))


def _default(node: Schema) -> str:
    match node.get("default", ""):
        case bool(switch):
            return str(switch).lower()
        case float(seconds) if "24h" in node.get("examples", ()):
            unit, size = next((u for u in _UNITS if seconds and not seconds % u[1]), ("s", 1))
            return f"{seconds / size:g}{unit}"
        case float(number):
            return f"{number:g}"
        case list(items):
            return f"[{', '.join(items)}]"
        case other:
            return str(other)


def _choices(node: Schema) -> list[str]:
    return next((each["enum"] for each in node.get("anyOf", ()) if "enum" in each), [])
