"""The dashboard and the export, in a browser."""

import re

import pytest
import sqlalchemy as sa
from playwright.async_api import expect

from tests.gateway.stage import fails, says, until
from tests.quality.shop import KINDS, WRONG, model
from tests.quality.test_live import Shop
from tests.rollout.migration import canary

pytestmark = pytest.mark.browser
HOSTILE = "<img src=x onerror=\"document.title='owned'\">"
PREAMBLE = "We have looked at your order with care. " * 250
PHONE_PIXELS, A4_PIXELS = 390, 718  # the second within margins of 1 cm
# Text that runs past the page's edge, or that a box cuts off.
CUT_OFF = """() => [...document.querySelectorAll("main *, #bar *")].filter((each) => {
    const clips = getComputedStyle(each).overflowX != "visible" && each.tagName != "SELECT";
    const isPast = each.getBoundingClientRect().right > document.documentElement.clientWidth + 1;
    return each.checkVisibility() && (isPast || (clips && each.scrollWidth > each.clientWidth + 1));
}).map((each) => each.outerHTML.slice(0, 80))"""


# The lowest ratio of brightness between any text and the page, as WCAG reckons it.
LEAST_CONTRAST = """() => {
    const light = (colour) => colour.match(/[\\d.]+/g).slice(0, 3)
        .map((part) => ((part / 255 + 0.055) / 1.055) ** 2.4)
        .reduce((sum, part, at) => sum + part * [0.2126, 0.7152, 0.0722][at], 0.05);
    const paper = light(getComputedStyle(document.body).backgroundColor);
    return Math.min(...[...document.querySelectorAll("main :not(svg *, mark)")]
        .filter((each) => each.checkVisibility() && each.textContent.trim())
        .map((each) => light(getComputedStyle(each).color) / paper)
        .map((ratio) => Math.max(ratio, 1 / ratio)));
}"""


async def sign_in(tab, token):
    await tab.fill("#token", token)
    await tab.keyboard.press("Enter")


async def visit(tab, stage, url=None):
    await tab.goto(f"{url or stage.url}/admin/")
    await sign_in(tab, stage.setup().admin_token)
    await expect(tab.locator("#traffic")).to_be_visible()


async def redraw(tab, stage):
    await stage.worker.jobs.write_counts()
    await tab.evaluate("refresh()")


def button(tab, label):
    return tab.locator("#view").get_by_role("button", name=label)


async def fits_a_phone_and_a4(tab):
    for width, media in ((PHONE_PIXELS, "screen"), (A4_PIXELS, "print")):
        await tab.set_viewport_size({"width": width, "height": 800})
        await tab.emulate_media(media=media)
        assert await tab.evaluate(CUT_OFF) == []
    for theme in ("dark", "light"):
        await tab.emulate_media(media="screen", color_scheme=theme)
        assert await tab.evaluate(LEAST_CONTRAST) >= 4.5


async def test_it_opens_on_the_gateway_and_a_warning_lasts_as_long_as_its_cause(stage, tab):
    stage.add("orion", fails(503), retries=0, price={"input": 1000, "output": 1000})
    await stage.start()
    await tab.goto(f"{stage.url}/admin/")
    for token, said in (("令牌", "non-ASCII"), ("a\u200bb", "invisible"), ("no", "not the admin")):
        await sign_in(tab, token)
        await expect(tab.locator("#problem")).to_contain_text(said)
        await expect(tab.locator("#login")).to_be_visible()
    for number in range(12):  # The later ones meet an open breaker, and make no attempt.
        assert (await stage.chat(str(number))).status >= 500
    await stage.worker.jobs.share_quotas()
    await sign_in(tab, stage.setup().admin_token)
    await expect(tab.locator("h1.headline")).to_contain_text("12 of 12 requests failed")
    await expect(tab.locator("#alarms")).to_contain_text("orion is down")
    await expect(tab.locator("#advice")).to_contain_text("HTTP 503")
    await expect(tab.locator("#problem")).to_be_hidden()
    await fits_a_phone_and_a4(tab)

    stage.responders["orion"] = says("Hello")
    stage.clock.ahead += 120
    await stage.chat()
    await stage.worker.jobs.share_quotas()
    await redraw(tab, stage)
    await expect(tab.locator("h1.headline")).to_contain_text("and none failed")
    await expect(tab.locator("#alarms")).to_have_text("")
    await expect(tab.locator("#endpoints tr", has_text="orion")).to_contain_text(
        re.compile(r"up.* ms.*0\.0120 USD", re.S)
    )
    await tab.get_by_role("button", name="Sign out").click()
    await tab.reload()
    await expect(tab.locator("#login")).to_be_visible()
    assert "orion" not in await tab.inner_text("body")


async def test_an_action_does_one_thing_to_the_state_that_was_seen(stage, migration, tab, proxy):
    await migration.begin({"shadow": {"percent": 100}}, canary())
    await migration.traffic(40)
    await migration.act("pause")
    await visit(tab, stage, proxy.url)
    phase, dialog = tab.locator(".phase"), tab.locator("dialog")
    await button(tab, "Resume").dblclick()
    assert (await migration.tick())["phase"] == "paused"
    await tab.locator("#go").dblclick(delay=150)
    await expect(phase).to_have_text("shadow")
    await expect(dialog).to_be_hidden()

    # A redraw keeps the focus, the scrolling and a press.
    await tab.set_viewport_size({"width": 800, "height": 500})
    await button(tab, "Approve").hover()
    await button(tab, "Approve").focus()
    place = await tab.evaluate("scrollY")
    await migration.traffic(1)
    await redraw(tab, stage)
    await expect(button(tab, "Approve")).to_be_focused()
    assert await tab.evaluate("scrollY") == pytest.approx(place, abs=60) != 0
    await button(tab, "Approve").hover()
    await tab.mouse.down()
    await tab.evaluate("void refresh()")
    await tab.mouse.up()
    await expect(dialog).to_contain_text("mercury will answer customers")

    # Someone else approves meanwhile, before and after the page has heard of it.
    proxy.gateway_is = "down"
    await migration.act("approve", override="Another operator")
    await tab.evaluate("refresh().then(() => clearTimeout(timer))")
    proxy.gateway_is = "up"
    await tab.click("#go")
    await expect(tab.locator("#refusal")).to_contain_text("has changed")
    await expect(tab.locator("#go")).to_be_disabled()
    await tab.click("#cancel")
    await expect(phase).to_have_text("canary")
    await button(tab, "Approve").click()
    await tab.click("#go")
    await expect(tab.locator("#refusal")).to_contain_text("hold is not over")
    await tab.fill("#reason", "In a hurry")
    await tab.keyboard.press("Enter")
    await expect(phase).to_have_text("complete")
    await button(tab, "Start again").click()
    await expect(dialog).to_contain_text("undoes the finished migration")
    await tab.keyboard.press("Enter")  # The focus is on Cancel.
    await button(tab, "Kill").click()
    await tab.fill("#reason", "From the page")
    await tab.keyboard.press("Enter")
    await expect(phase).to_have_text("killed")
    events = [each["event"] for each in (await migration.tick())["decisions"]]
    assert events == ["start", "pause", "resume", "promote", "finish", "kill"]


async def test_old_figures_never_look_live(stage, migration, tab, proxy):
    await migration.begin(canary())
    await migration.traffic(4)
    await visit(tab, stage, proxy.url)
    await tab.set_viewport_size({"width": 800, "height": 400})
    await tab.locator("#endpoints").select_text()
    await migration.act("pause")
    await expect(tab.locator(".phase")).to_have_text("paused")
    await migration.act("resume")
    await tab.evaluate("scrollTo(0, 9999)")
    for proxy.gateway_is, said in (("hung", "not answering"), ("down", "HTTP 502")):
        await expect(tab.locator("#problem")).to_contain_text(re.compile(f"{said}.*not live"))
        await expect(tab.locator("#problem")).to_be_in_viewport()
        await expect(tab.locator("#view")).to_have_css("filter", "grayscale(1)")
    proxy.gateway_is = "up"
    await tab.context.set_offline(True)
    await tab.evaluate("refresh()")
    await expect(tab.locator("#problem")).to_contain_text("The gateway cannot be reached.")
    await tab.context.set_offline(False)
    await tab.evaluate("refresh()")
    await expect(tab.locator("#problem")).to_be_hidden()

    def read_only(connection, *_):
        connection.execute("PRAGMA query_only = ON")

    sa.event.listen(stage.worker.database._engine, "checkout", read_only)
    await until(lambda: stage.worker.status.store_problem)
    await tab.evaluate("refresh()")
    await expect(tab.locator("#alarms")).to_contain_text(re.compile("store is failing.*readonly"))
    assert "judging" not in await tab.inner_text("body")
    await button(tab, "Roll back").click()
    await tab.click("#go")
    await expect(tab.locator(".phase")).to_have_text("rolled back")

    stage.gateway["admin_token"] = "another-token-1234"
    await stage.admin("POST", "reload")
    await expect(tab.locator("#problem")).to_contain_text("The admin token has changed")
    await expect(tab.locator("#view")).to_be_empty()


async def test_pairs_are_whole_still_paged_and_filtered(stage, migration, tab):
    stage.responders["orion"] = says(f"{PREAMBLE}Your refund is granted.")
    stage.responders["mercury"] = says(f"{PREAMBLE}Your refund is DENIED.")
    await migration.begin({"shadow": {"percent": 100}}, keep_replies=1)
    await migration.traffic(11)
    stage.responders["mercury"] = says(f"{HOSTILE} Write to li.wei@corp.cn")
    await stage.chat("I am 138 0013 8000", headers={"x-request-id": "request-12"})
    await migration.tick()
    await visit(tab, stage)
    await tab.get_by_text("Read the pairs").click()
    pairs = tab.locator(".sample")
    await expect(pairs).to_have_count(10)
    await expect(pairs.first).to_contain_text(re.compile(r"\d\d:\d\d:\d\d · request request-12"))
    await expect(pairs.first).to_contain_text(HOSTILE)
    await expect(pairs.nth(1).locator("mark")).to_have_text(["granted", "DENIED"])
    assert await tab.locator("img").count() == 0
    assert "pii_in" not in (held := await tab.inner_text(".held"))
    await fits_a_phone_and_a4(tab)

    stage.responders["mercury"] = says("Later")
    await migration.traffic(3)
    await redraw(tab, stage)
    assert await tab.inner_text(".held") == held
    await button(tab, "Older").first.click()
    await expect(tab.locator(".held")).to_contain_text("Pairs 11 to 12 of 12")
    await expect(button(tab, "Older")).to_be_disabled()
    await button(tab, "Load the latest").click()
    await expect(tab.locator(".held")).to_contain_text("Pairs 1 to 10 of 15")
    await tab.select_option("select", "pii")
    await expect(pairs).to_have_count(1)
    await expect(pairs).to_contain_text("request-12")


async def test_a_rollback_is_explained_on_the_dashboard_and_in_the_export(stage, migration, tab):
    stage.endpoints["mercury"]["retries"] = 0
    await migration.begin({"shadow": {"percent": 100}}, canary())
    await migration.traffic(4)
    await migration.skip(300)
    await migration.traffic(4)
    await migration.act("approve", override="Too few pairs")
    for _ in range(2):
        await migration.traffic(20)
        await migration.skip(300)
    stage.responders["mercury"] = fails(503)
    while (await migration.traffic(2))["phase"] == "canary":
        pass
    await visit(tab, stage)
    await redraw(tab, stage)
    harm = re.compile(
        r"HTTP 503.*seconds? before the stop.*0 requests got.*orion answered \d", re.S
    )
    await expect(tab.locator(".harm")).to_contain_text(harm)
    await fits_a_phone_and_a4(tab)

    assert (await migration.command("export", stage.folder / "out"))[0] == 0
    await tab.goto((stage.folder / "out/report.html").as_uri())
    await expect(tab.locator(".harm")).to_contain_text(harm)
    chart = tab.locator(".charts figure", has_text="cost")
    await expect(chart.locator(".letter")).to_have_text(["C", "B", "A"])
    await expect(chart.locator(".stage")).to_have_text(["stage 1", "stage 2"])
    await expect(tab.locator(".decisions .letter")).to_have_text(["C", "B", "A"])
    await expect(tab.locator(".skipped")).to_contain_text("errors")
    await expect(tab.locator(".gates tr", has_text="The cost of")).to_contain_text("USD")
    await expect(tab.locator("polyline.reference").first).not_to_have_css(
        "stroke-dasharray", "none"
    )
    await fits_a_phone_and_a4(tab)


async def test_each_rollout_says_what_to_do_and_a_judges_reasons_are_given(stage, migration, tab):
    kind, _, wrong = WRONG["cancel"]
    judged = Shop(migration.named("judged", models=["auto"]))
    unjudged = judged.migration.named("unjudged", models=["orion"])
    unjudged.plan["gates"]["judge"] = "off"
    await judged.open(model(wrong), canary())
    await unjudged.act("start")
    await judged.rolled_back(kind, 100)
    await unjudged.send_within(100, 40, lambda n: KINDS[kind](n) | {"model": "orion"})
    await visit(tab, stage)
    await redraw(tab, stage)
    await expect(tab.locator(".index li")).to_have_text(
        [re.compile("judged rolled back Find the cause"), re.compile("needs you.*disagreement")]
    )
    await expect(tab.locator("#rollout-judged .harm")).to_contain_text(
        re.compile(r"judge's reasons: a wrong action.*\d+ got a reply that was worse", re.S)
    )
    await fits_a_phone_and_a4(tab)
    await tab.locator("#rollout-unjudged").get_by_role("button", name="Kill").click()
    await tab.click("#go")
    await expect(tab.locator(".rollout .phase")).to_have_text(["rolled back", "killed"])
