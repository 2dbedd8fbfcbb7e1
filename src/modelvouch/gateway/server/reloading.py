"""Reading the config again, and keeping the last good one."""

from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from modelvouch.clock import Clock
from modelvouch.config.loading import load_config
from modelvouch.errors import InputError, ModelvouchError
from modelvouch.gateway.server.setup import Setup, make_setup
from modelvouch.rollout.actions import Operator
from modelvouch.store.database import Database
from modelvouch.telemetry.logs import JsonLines, log, warn


def notice_changes(setup: Setup, *, starting: bool) -> None:
    """Pause each rollout whose endpoints, policy or plan this config changes."""
    with closing(Database(setup.database)) as database:
        for name, plan in setup.plans.items():
            operator = Operator(setup.config, database, "gateway", Clock(), plan, name)
            operator.notice_changes(starting=starting)


@dataclass
class ConfigFile:
    """The last good config."""

    path: Path
    setup: Setup
    logs: JsonLines

    def __post_init__(self) -> None:
        self._adopt(self.setup)

    def _adopt(self, setup: Setup) -> None:
        self.setup = setup
        self.logs.hide(setup.secrets)
        for name, target in setup.targets.items():
            if target.probe_is_stale:
                detail = "Its capabilities file is of another URL or model. Run `modelvouch probe`."
                warn("probe_ignored", endpoint=name, detail=detail)

    def reload(self) -> Setup:
        try:
            setup = make_setup(load_config(self.path))
            for name, value in setup.fixed.items():
                if value != self.setup.fixed[name]:
                    raise InputError(f"Changing {name} takes a restart.")
            notice_changes(setup, starting=False)
        except (ModelvouchError, OSError) as error:
            warn("reload_failed", detail=str(error))
            raise InputError(str(error)) from None
        self._adopt(setup)
        log("reloaded")
        return setup
