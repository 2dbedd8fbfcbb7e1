"""Whether a page can be read whole, with no swiping."""

_PAST_THE_EDGE = """() => [...document.querySelectorAll("main *")]
    .filter(e => e.checkVisibility())
    .filter(e => (box => box.left < -1 || box.right > innerWidth + 1)(e.getBoundingClientRect()))
    .map(e => e.outerHTML.slice(0, 80))"""
_A4_PIXELS = 718  # inside margins of 1 cm


def assert_fits(page):
    for media, width in (("screen", 390), ("print", _A4_PIXELS)):
        page.emulate_media(media=media, color_scheme="dark")
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate(_PAST_THE_EDGE) == []
        assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(255, 255, 255)"
    hidden = (
        "[...document.querySelectorAll('details > *')].filter(e => !e.checkVisibility()).length"
    )
    assert page.evaluate(hidden) == 0
