import pytest
from playwright.async_api import async_playwright, expect

from tests.conftest import CHROMIUM_ARGS, find_chromium
from tests.gateway.stage import says

HOSTILE = "<img src=x onerror=\"document.title='owned'\">"


@pytest.mark.browser
async def test_an_operator_signs_in_reads_the_gates_and_drives_the_rollout(stage, migration):
    stage.responders["mercury"] = says(HOSTILE)
    await migration.begin({"shadow": {"percent": 100}}, "canary", "canary", keep_replies=1)
    for _ in range(2):
        await migration.traffic(20)
        await migration.skip(2)
    for path in ("", "view", "rollout", "rollout/export"):
        answer = await stage.send("GET", f"/admin/{path}")
        assert (answer.status, "mercury" in answer.text) == (401, False)
    assert (await stage.send("POST", "/admin/rollout/kill")).status == 401
    assert (await stage.admin("GET", "rollout/kill")).status == 405

    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(
            executable_path=find_chromium(), args=CHROMIUM_ARGS
        )
        page = await browser.new_page()
        page.on("dialog", lambda dialog: dialog.accept("From the page"))
        await page.goto(f"{stage.url}/admin/")
        for token, shown in (
            ("wrong", "not the admin token"),
            (stage.setup().admin_token, "orion → mercury"),
        ):
            await page.fill("#token", token)
            await page.keyboard.press("Enter")
            await expect(page.locator("main")).to_contain_text(shown, timeout=20_000)
        await expect(page.locator("#gates tr", has_text="errors")).to_contain_text("pass")
        await expect(page.locator(".sample").first).to_contain_text(HOSTILE)
        assert (await page.locator("img").count(), await page.locator("polyline").count() > 0) == (
            0,
            True,
        )
        for button, then in (("Approve", "2. "), ("Approve", "3. ")):
            await page.get_by_role("button", name=button).click()
            await expect(page.locator(".now")).to_contain_text(then, timeout=20_000)
        for button, then in (("Pause", "paused"), ("Kill", "killed")):
            await page.get_by_role("button", name=button).click()
            await expect(page.locator("#phase")).to_have_text(then, timeout=20_000)
        await browser.close()
    reasons = [each["reason"] for each in (await migration.tick())["decisions"]]
    assert reasons[1:] == [
        "Approved.",
        "Approved. Override: From the page",
        "From the page",
        "From the page",
    ]
