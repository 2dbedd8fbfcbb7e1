"""A store of every released schema opens whole, and its rollout goes on where it was."""

import json
import shutil
import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import pytest

from modelvouch.clock import Clock
from modelvouch.config.loading import load_config
from modelvouch.rollout.actions import Operator
from modelvouch.rollout.controller import Controller
from modelvouch.rollout.plan import make_plan
from modelvouch.rollout.repository import read_standings
from modelvouch.rollout.status import read_status
from modelvouch.store.database import open_store
from modelvouch.store.replies import Vault, reply_keys
from modelvouch.store.schema import VERSION
from tests.store.sample import SAMPLES


class StoppedClock(Clock):
    def __init__(self, seconds):
        self._now = datetime.fromtimestamp(seconds, UTC)

    def now(self):
        return self._now


def test_the_present_schema_has_a_sample():
    assert (SAMPLES / f"{VERSION}.sql").exists()


@pytest.mark.parametrize("dump", sorted(SAMPLES.glob("*.sql")), ids=lambda path: path.stem)
def test_a_stored_rollout_goes_on(dump, tmp_path):
    (tmp_path / ".modelvouch").mkdir()
    with closing(sqlite3.connect(tmp_path / ".modelvouch/gateway.db")) as file:
        file.executescript(dump.read_text(encoding="utf-8"))
        [[standing]] = file.execute("SELECT standing FROM rollouts")
    config = load_config(Path(shutil.copy(dump.with_suffix(".json"), tmp_path / "a.yaml")))
    plan, clock = make_plan(config), StoppedClock(json.loads(standing)["entered"] + 60)

    def status():
        vault = Vault(reply_keys(config))
        with database.transaction() as connection:
            return read_status(connection, clock.now().timestamp(), vault=vault, samples=50)

    def pairs(status):
        return next(each.samples for each in status.gates if each.name == "errors")

    with open_store(config) as database:
        before = status()
        Operator(config, database, "test", clock, plan).notice_changes(starting=True)
        with database.transaction() as connection:
            Controller(plan, "test").step(connection, clock)
            attempts = connection.exec_driver_sql("SELECT count(*) FROM attempts").scalar()
        after = status()
    assert (before.phase, before.stage, after.phase, after.stage) == ("canary", 2) * 2
    assert [each.event for each in after.decisions] == ["start", "promote"]
    assert (pairs(before), pairs(after), attempts) == (8, 11, 38)
    assert before.history
    assert {tuple(each.replies.values()) for each in before.samples} == {("orion", "mercury")}
    assert all(each.prompt.endswith("手机 [PHONE_1]") for each in before.samples)


def test_the_first_releases_rollout_and_stop_file_are_those_of_default(tmp_path):
    (tmp_path / ".modelvouch/control").mkdir(parents=True)
    with closing(sqlite3.connect(tmp_path / ".modelvouch/gateway.db")) as file:
        file.executescript((SAMPLES / "0002.sql").read_text(encoding="utf-8"))
    order = '{"format":1,"id":"5f0c","event":"pause","actor":"root","reason":"Before the upgrade."}'
    (tmp_path / ".modelvouch/control/pause.json").write_text(order)
    settings = json.loads((SAMPLES / "0002.json").read_bytes())
    settings["rollouts"] = {"default": settings.pop("rollout")}
    config = load_config(settings, folder=tmp_path)
    with open_store(config) as database:
        for name in ("other", "default"):
            Operator(config, database, "test", Clock(), name=name).catch_up()
        with database.transaction() as connection:
            [(name, standing)] = read_standings(connection).items()
    assert (name, standing.phase, standing.reason) == ("default", "paused", "Before the upgrade.")
    assert not make_plan(config).changes_from(standing)
