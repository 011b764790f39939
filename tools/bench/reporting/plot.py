"""Small line charts in SVG, in a grid."""

import math
from collections.abc import Iterator
from html import escape

# Slowdowns by the percentage of memory that is local.
Curve = dict[int, float]

COLUMNS, WIDTH, HEIGHT = 3, 280, 190
LEFT, RIGHT, TOP, BOTTOM = 44, 22, 30, 42
INK, GRID, LINE = "#333", "#ddd", "#1f66b3"


def label(x: float, y: float, text: str, anchor: str = "middle", colour: str = INK) -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" fill="{colour}">{escape(text)}</text>'


def heading(name: str) -> str:
    return f'<text x="{LEFT}" y="16" font-weight="bold" font-size="13" fill="{INK}">{escape(name)}</text>'


def panel(name: str, curve: Curve, doublings: int) -> Iterator[str]:
    def x(percent: int) -> float:
        return LEFT + (WIDTH - LEFT - RIGHT) * (percent - 15) / 90

    def y(slowdown: float) -> float:
        return HEIGHT - BOTTOM - (HEIGHT - TOP - BOTTOM) * max(math.log2(slowdown), -0.15) / doublings

    yield heading(name)
    for tick in (2**power for power in range(doublings + 1)):
        yield f'<path d="M{LEFT} {y(tick):.0f}H{WIDTH - RIGHT}" stroke="{GRID}"/>'
        yield label(LEFT - 6, y(tick) + 4, f"{tick}×", "end")
    for percent in (25, 50, 75, 100):
        yield label(x(percent), HEIGHT - BOTTOM + 18, f"{percent}%")
    yield label(x(60), HEIGHT - 9, "local memory")
    points = " ".join(f"{x(percent):.1f},{y(curve[percent]):.1f}" for percent in sorted(curve))
    yield f'<polyline points="{points}" fill="none" stroke="{LINE}" stroke-width="2"/>'
    for percent, slowdown in curve.items():
        yield f'<circle cx="{x(percent):.1f}" cy="{y(slowdown):.1f}" r="3" fill="{LINE}"/>'
        yield label(x(percent) + 4, y(slowdown) - 6, f"{slowdown:.1f}", "start", LINE)


def slowdowns(curves: dict[str, Curve]) -> str:
    doublings = max(2, math.ceil(math.log2(max(max(curve.values()) for curve in curves.values()))))
    panels = [list(panel(name, curve, doublings)) for name, curve in curves.items()]
    return grid("Slowdown against the share of memory that is local", panels, COLUMNS)


def grid(title: str, panels: list[list[str]], columns: int) -> str:
    width, height = columns * WIDTH, math.ceil(len(panels) / columns) * HEIGHT
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        'font-family="sans-serif" font-size="11">',
        f"<title>{escape(title)}</title>",
        f'<rect width="{width}" height="{height}" fill="white"/>',
    ]
    for index, parts in enumerate(panels):
        row, column = divmod(index, columns)
        lines += [f'<g transform="translate({column * WIDTH} {row * HEIGHT})">', *parts, "</g>"]
    return "\n".join([*lines, "</svg>", ""])
