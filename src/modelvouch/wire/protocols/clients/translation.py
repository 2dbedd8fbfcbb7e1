"""A client's request as a chat request."""

from dataclasses import dataclass, field

from modelvouch.wire.chat import Body, Changes, Message, Untranslatable


@dataclass(slots=True)
class Translation:
    """One with a refusal cannot be sent, but can still be counted, screened and sampled."""

    body: Body = field(default_factory=dict)
    changes: Changes = field(default_factory=Changes)
    refusal: Untranslatable | None = None

    def refuse(self, parameter: str, what: str) -> None:
        self.refusal = self.refusal or Untranslatable(parameter, what)

    def refuse_part(self, parameter: str, part: Body) -> Body:
        """Gives an attachment to stand in its place."""
        self.refuse(parameter, f"this {kind_of(part)} content")
        return {"type": "file", "file": {}}

    def drop_others(self, node: Body, carried: tuple[str, ...], within: str) -> None:
        self.changes.dropped.update(
            f"{within}.{key}" for key, value in node.items() if value and key not in carried
        )

    def listed(self, value: object, parameter: str) -> list[Body]:
        if isinstance(value, list) and all(isinstance(each, dict) for each in value):
            return value
        if value is not None:
            self.refuse(parameter, f"`{parameter}` of this shape")
        return []


def kind_of(node: Body) -> str:
    """Its type, for a message."""
    return f"`{str(node.get('type'))[:60]}`"


def objects_in(value: object) -> list[Body]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def content_of(parts: list[Body], joint: str | None = None) -> str | list[Body]:
    """A lone text is a string, which every host takes. With a `joint`, so are several."""
    if any(each["type"] != "text" for each in parts) or (len(parts) > 1 and joint is None):
        return parts
    return (joint or "").join(each["text"] for each in parts)


def tool_result(call_id: str, parts: list[Body], attached: list[Body]) -> Message:
    """A tool's message takes only text. The rest goes to `attached`, for a user's to follow."""
    attached += [each for each in parts if each["type"] != "text"]
    text = "\n".join(each["text"] for each in parts if each["type"] == "text")
    return {"role": "tool", "tool_call_id": call_id, "content": text}
