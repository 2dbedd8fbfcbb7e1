"""Reading the config again, and keeping the last good one."""

from dataclasses import dataclass
from pathlib import Path

from modelvouch.config.loading import load_config
from modelvouch.errors import InputError, ModelvouchError
from modelvouch.gateway.setup import Setup, make_setup
from modelvouch.telemetry.logs import JsonLines, log, warn


@dataclass
class LastGood:
    """The last good config."""

    path: Path
    setup: Setup
    logs: JsonLines

    def __post_init__(self) -> None:
        self.logs.hide(self.setup.secrets)

    def reload(self) -> Setup:
        try:
            setup = make_setup(load_config(self.path))
            for name, value in setup.fixed.items():
                if value != self.setup.fixed[name]:
                    raise InputError(f"Changing {name} takes a restart.")
        except (ModelvouchError, OSError) as error:
            warn("reload_failed", detail=str(error))
            raise InputError(str(error)) from None
        self.setup = setup
        self.logs.hide(setup.secrets)
        log("reloaded")
        return setup
