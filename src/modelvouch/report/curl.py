"""A recorded request as a command that sends it again."""

import json
import shlex

from yarl import URL

from modelvouch.endpoints.profiles import PROFILES
from modelvouch.runs.records import Target
from modelvouch.wire.chat import Body
from modelvouch.wire.protocols.registry import PROTOCOLS

_KEY = "$API_KEY"
_UNKNOWN = "FILL_IN"  # Evidence holds only digests of these values.


def curl(target: Target, body: Body) -> str:
    """The key is read from `API_KEY`. Nothing else in it is expanded by a shell."""
    protocol = PROTOCOLS[target.protocol]
    profile = next((each for name, each in PROFILES.items() if name == target.profile), None)
    base, keyed = URL(target.base_url), protocol.headers(_KEY)
    path = profile.root_path if profile and profile.root_path and base.path == "/" else base.path
    url = base.with_path(protocol.chat_path(path)).with_query(dict.fromkeys(target.query, _UNKNOWN))
    if profile and profile.key_header:
        keyed[profile.key_header] = _KEY
    plain = {
        "Content-Type": "application/json",
        **(profile.headers if profile else {}),
        **dict.fromkeys(target.headers, _UNKNOWN),
    }
    lines = [
        f"curl {shlex.quote(str(url))}",
        *(f'-H "{name}: {value}"' for name, value in keyed.items()),
        *(f"-H {shlex.quote(f'{name}: {value}')}" for name, value in plain.items()),
        f"--data-binary @- <<'JSON'\n{json.dumps(body, ensure_ascii=False)}\nJSON",
    ]
    return " \\\n  ".join(lines)
