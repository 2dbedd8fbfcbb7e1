"""Watching simulated hosts over days that pass at once."""

import json
import signal
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from threading import Thread
from urllib.request import urlopen

import pytest

from modelvouch.audit.watch.history import read_history
from modelvouch.clock import Clock
from tests.report.layout import assert_fits
from tests.runs.world import FOREVER

WATCH = Path(".modelvouch/watch")
SECRET_PATH = "/hooks/T0123SECRET"


@pytest.fixture
def receiver():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            server.taken += [body] * (server.status == 200)
            self.send_response(server.status)
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.taken, server.status = [], 200
        Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def later(world, run, receiver, monkeypatch):
    """Let hours pass, then start `watch --once` afresh, as cron would."""
    world.add("host")
    world.config["watch"] = {"webhook": f"http://127.0.0.1:{receiver.server_port}{SECRET_PATH}"}
    now = [Clock().now().replace(hour=0, minute=30)]

    def tick(self):
        now[0] += timedelta(milliseconds=10)
        return now[0]

    monkeypatch.setattr(Clock, "now", tick)

    def later(hours, *flags):
        now[0] += timedelta(hours=hours)
        return run("watch", "--once", *flags)

    return later


@pytest.fixture
def story(world, later, receiver):
    """A host changes on the second day while the webhook is down, and is put right on the third."""
    host, runs = world.hosts["host"], [later(0), later(6)]
    host.change(weight_noise=2)
    receiver.status = 500
    runs += [later(24)]
    receiver.status = 200
    runs += [later(1), later(6, "--html", "changed.html")]
    host.change(weight_noise=0)
    return [*runs, later(24), later(6, "--html", "history.html")]


def test_a_change_is_confirmed_and_announced_once_and_so_is_the_recovery(story, receiver, page):
    assert [each.exit_code for each in story] == [0, 0, 1, 1, 1, 1, 0]
    assert "(confirming): host fail" in story[2].stderr
    assert "the webhook failed (HTTP 500)" in story[2].stderr
    assert not any(SECRET_PATH in each.output for each in story)
    assert [(each["endpoint"], each["state"]) for each in receiver.taken] == [
        ("host", "changed"),
        ("host", "steady"),
    ]
    assert "failed two audits in a row" in receiver.taken[0]["text"]
    assert "··XXX··" in story[-1].stdout

    page.goto(Path("history.html").resolve().as_uri())
    verdicts = [each.get_attribute("class") for each in page.locator("figure g").all()]
    assert verdicts == ["pass"] * 2 + ["fail"] * 3 + ["pass"] * 2
    assert page.locator("text.mark").all_text_contents() == [*"●●✕✕✕●●"]
    assert page.locator("text.decision").all_text_contents() == ["1", "2"]
    assert page.inner_text("h1") == "Every host is steady again"
    assert_fits(page)

    page.goto(Path("changed.html").resolve().as_uri())
    passed, failed = (f"{each.at:%F %H:%M}" for each in read_history(WATCH).rounds[1:3])
    assert page.inner_text("h1") == f"host changed between {passed} and {failed} UTC"


@pytest.fixture
def alerted(world, later, run):
    world.hosts["host"].change(weight_noise=2)
    later(0, "--html", "fresh.html")
    return run("report", read_history(WATCH).alerts[0].run, "--json"), later(13, "--status")


def test_an_alerts_run_can_be_reported_and_an_old_history_says_so(alerted, page):
    report, status = alerted
    assert (report.exit_code, json.loads(report.stdout)["verdict"]) == (1, "fail")
    assert "This history is old" in status.stdout
    for hours, is_old in ((11, False), (13, True)):
        page.clock.set_fixed_time(read_history(WATCH).rounds[-1].at + timedelta(hours=hours))
        page.goto(Path("fresh.html").resolve().as_uri())
        assert page.locator("#old").is_visible() == is_old
    assert "with no pass before it" in page.inner_text("h1")


def test_one_fail_alone_is_no_alarm(world, later, receiver):
    host = world.hosts["host"]
    host.change(weight_noise=2)
    reference = world.hosts["reference"]
    answer = reference.answer

    def mending(query):
        if len(list(Path(".modelvouch/watch/runs").iterdir())) > 1:
            host.change(weight_noise=0)
        return answer(query)

    reference.answer = mending
    done = later(0)
    assert "X·" in done.stdout
    assert (done.exit_code, receiver.taken) == (0, [])


def test_a_lasting_outage_is_announced_as_that(world, later, receiver):
    world.hosts["host"].change(api_key="another")
    assert [later(6).exit_code for _ in range(3)] == [3, 3, 3]
    assert [each["state"] for each in receiver.taken] == ["unsure"]


def test_no_one_is_steady_before_a_pass_and_that_pass_is_no_news(world, later, run, receiver):
    assert run("watch", "--status").exit_code == 3
    world.hosts["host"].change(api_key="another")
    first = later(0, "--json")
    assert (first.exit_code, json.loads(first.stdout)["states"]) == (3, {"host": "unsure"})
    assert "rejected the key" in first.stderr
    assert "--resume" not in first.output
    world.hosts["host"].change(api_key=None)
    second = later(6, "--json")
    assert (second.exit_code, json.loads(second.stdout)["states"]) == (0, {"host": "steady"})
    assert receiver.taken == []


def test_an_endpoint_that_is_no_longer_watched_does_not_set_the_exit_code(world, later, run):
    world.add("gone", weight_noise=2)
    assert later(0).exit_code == 1
    assert run("watch", "host", "--status").exit_code == 0
    del world.endpoints["gone"]
    assert [later(0).exit_code, run("watch", "--status").exit_code] == [0, 0]


def test_simulated_answers_are_labelled_wherever_the_history_shows(world, later, receiver):
    world.hosts["host"].change(weight_noise=2)
    shown = later(0, "--html", "pages/history.html").stdout
    [note] = json.loads(later(0, "--json").stdout)["notes"]
    assert note.startswith("Simulated")
    for text in (shown, Path("pages/history.html").read_text("utf-8"), receiver.taken[0]["text"]):
        assert note in text


def test_the_least_daily_requests_is_stated_and_held(later, run):
    assert "100 or more" in " ".join(run("watch", "--help").stdout.split())
    refused = later(0, "--daily-requests", "99")
    assert (refused.exit_code, "100" in refused.stderr) == (2, True)


def test_nothing_is_sent_before_it_is_due_or_past_the_days_budget(world, later):
    world.set_all(price={"input": 10, "output": 10})
    flags = ("--interval", "1h", "--daily-cost", "0.1", "--json")
    later(0, *flags)
    paid = world.received()
    later(0.5, *flags)
    assert world.received() == paid
    for _ in range(6):
        rounds = json.loads(later(1, *flags).stdout)["rounds"]
    assert 0.09 < sum(each["cost"] for each in rounds) <= 0.1
    assert len(rounds) < 7
    assert len(json.loads(later(24, *flags).stdout)["rounds"]) == len(rounds) + 1
    assert "Raise daily_cost." in later(24, "--daily-cost", "0.005").stderr


@pytest.mark.slow
def test_a_killed_watch_finishes_its_audit_and_serves_metrics(world, spawn):
    world.add("host")
    host = world.hosts["host"]
    host.after[5] = lambda: (
        host.change(latency_seconds=FOREVER),
        first.send_signal(signal.SIGKILL),
    )
    first = spawn("watch")
    first.communicate(timeout=60)
    host.change(latency_seconds=0)

    second = spawn("watch", "--metrics-port", "0")
    url = second.stderr.readline().split()[-1]
    assert any(line.startswith("The next audit") for line in second.stderr)
    assert len(list(Path(".modelvouch/watch/runs").iterdir())) == 1
    with urlopen(url) as response:
        metrics = response.read().decode()
    assert 'modelvouch_watch_state{endpoint="host",state="steady"} 1.0' in metrics
    assert 'modelvouch_watch_effect{endpoint="host",method="divergence"} 0.0' in metrics
    assert "Another watch is using" in spawn("watch").communicate(timeout=60)[1]
    second.send_signal(signal.SIGINT)
    assert second.wait(60) == 130
