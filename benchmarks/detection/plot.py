"""Tokens to 90% power, as a dot for each fault and method."""

import math
from collections.abc import Mapping

_COLOURS = {"divergence": "#0072b2", "two-sample": "#d55e00", "afl": "#009e73", "efl": "#cc79a7"}
_LEFT, _DECADE, _ROW, _TOP = 170, 150, 34, 44
_TICKS = {"1k": 3, "10k": 4, "100k": 5, "missed": 6}


def dot_plot(points: Mapping[str, Mapping[str, int | None]]) -> str:
    def x(power: float) -> float:
        return round(_LEFT + 30 + _DECADE * (power - 3), 1)

    bottom = _TOP + _ROW * len(points)
    parts = ['<rect width="100%" height="100%" fill="white"/>']
    for label, power in _TICKS.items():
        parts.append(f'<path d="M{x(power)} {_TOP}V{bottom}" stroke="#ddd"/>')
        parts.append(f'<text x="{x(power)}" y="{bottom + 18}" text-anchor="middle">{label}</text>')
    for number, (method, colour) in enumerate(_COLOURS.items()):
        parts.append(f'<text x="{_LEFT + 115 * number}" y="24" fill="{colour}">● {method}</text>')
    for row, (title, tokens) in enumerate(points.items()):
        top = _TOP + _ROW * row
        parts.append(f'<path d="M10 {top}H690" stroke="#eee"/>')
        parts.append(f'<text x="10" y="{top + 21}">{title}</text>')
        for number, (method, amount) in enumerate(tokens.items()):
            fill = _COLOURS[method] if amount else "none"
            place = f'cx="{x(math.log10(amount or 1e6))}" cy="{top + 7 + 6.5 * number}"'
            parts.append(f'<circle {place} r="4" fill="{fill}" stroke="{_COLOURS[method]}"/>')
    caption = "Tokens on both sides within which nine audits in ten fail"
    parts.append(f'<text x="{x(4.5)}" y="{bottom + 40}" text-anchor="middle">{caption}</text>')
    frame = f'width="700" height="{bottom + 52}" font-family="sans-serif" font-size="13"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {frame}>', *parts, "</svg>\n"])
