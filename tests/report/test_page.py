import pytest
from msgspec.structs import replace

from modelvouch.audit.results import TokenPrice
from modelvouch.report.page import audit_page
from modelvouch.report.rows import cheapest
from tests.report.layout import assert_fits


@pytest.fixture
def opened(result, page, tmp_path):
    path = tmp_path / "report.html"
    path.write_text(audit_page(result), encoding="utf-8")
    page.fetched = []
    page.on("request", lambda request: page.fetched.append(request.url))
    page.goto(path.as_uri())
    return page


def row_of(page, name):
    return page.locator(".verdicts tbody tr", has=page.get_by_role("rowheader", name=name))


def test_the_page_gives_verdicts_failures_and_cost(opened):
    assert opened.inner_text("h1") == "5 candidates: 2 passed, 2 failed, 1 inconclusive"
    assert opened.locator(".verdicts .badge").all_inner_texts() == [
        *("baseline", "pass", "pass", "inconclusive", "fail", "fail")
    ]
    cheap = opened.locator(".host", has_text="cheap").inner_text()
    assert all(words in cheap for words in ("fail", "10 in, 30 out, in CNY", "Not tested"))
    assert "against itself, simulated" in row_of(opened, "official").inner_text()
    assert "Simulated" in opened.inner_text(".notes")
    spending = opened.inner_text(".spending")
    assert all(words in spending for words in ("3 refused", "USD", "CNY", "no price"))


def test_intervals_are_drawn_on_the_right_side_of_the_tolerance(opened):
    def left_edge(name, mark):
        return row_of(opened, name).locator(mark).evaluate("e => e.getBBox().x")

    assert left_edge("cheap", ".interval") > left_edge("cheap", ".threshold")
    assert left_edge("twin", "circle") < left_edge("twin", ".threshold")


def test_a_failed_candidate_shows_evidence_and_answers_side_by_side(opened):
    section = opened.locator("section", has=opened.get_by_role("heading", name="cheap"))
    enough = section.locator(".trail .threshold").bounding_box()["y"]
    assert section.locator("polyline.fail").bounding_box()["y"] < enough
    assert section.locator("polyline.pass").bounding_box()["y"] > enough
    left, right = section.locator(".pair").first.locator("> div").all()
    assert left.bounding_box()["y"] == right.bounding_box()["y"]
    assert left.locator("mark").inner_text()[0] != right.locator("mark").inner_text()[0]


def test_the_page_fetches_nothing_and_outside_text_stays_text(opened):
    assert opened.fetched == [opened.url]
    assert opened.locator("script, img").count() == 0
    text = opened.inner_text("body")
    assert "<script>document.title='run'</script>" in text
    assert "=1+1<b>[b]" in text
    assert not {"\x1b", "\x9b", "\u202e"} & set(text)


def test_nothing_is_cut_off_on_a_phone_or_on_paper(opened):
    assert_fits(opened)


def test_the_page_explains_its_terms(opened):
    text = opened.inner_text("body")
    assert "same-precision" not in text
    assert "the same weights, in 16 bits" in text
    assert "A nat measures" in text


def test_the_cheapest_is_named_only_if_no_traffic_could_change_that(result):
    def among(*prices):
        priced = (
            each and TokenPrice(input=each[0], output=each[1], currency=each[2]) for each in prices
        )
        hosts = [replace(e, price=p) for e, p in zip(result.candidates, priced, strict=False)]
        return cheapest(replace(result, candidates=hosts))

    assert among((2, 8, "USD"), (1, 8, "USD"), (0, 0, "USD")) == result.candidates[1].name
    assert among((2, 4, "USD"), (1, 8, "USD")) is None
    assert among((2, 8, "USD"), (1, 4, "CNY")) is None
    assert among((2, 8, "USD"), None) is None


def test_examples_hide_contact_details(result):
    html = audit_page(result)
    assert "Call •" in html
    assert "0013" not in html.partition("Call •")[2][:40]
    assert "li@example.com" not in html
