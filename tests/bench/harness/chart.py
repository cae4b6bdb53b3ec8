"""Draws figures as panels of bars, each on a linear scale of its own from zero."""
from collections import defaultdict
from collections.abc import Iterator
from html import escape

from .figures import Figure, quantity

COLUMNS, MARGIN, ROW = 2, 20, 24
LABEL_WIDTH, BAR_WIDTH, PANEL_WIDTH = 150, 190, 430
INK, OURS, OTHERS = "#1f2328", "#1a7f5a", "#a8b1ba"


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:g}" y="{y:g}" {style}>{escape(words)}</text>'


def bars(figures: list[Figure]) -> list[tuple[float, str]]:
    others = [(figure.floor, figure.against) for figure in figures if figure.floor is not None]
    return sorted([(figures[0].measured, "Paddock"), *others])


def draw_panel(figures: list[Figure], left: int, top: int) -> Iterator[str]:
    yield text(left, top + 14, figures[0].panel, 'font-weight="bold" font-size="14"')
    longest = bars(figures)[-1][0]
    for row, (value, label) in enumerate(bars(figures), 1):
        x, y, width = left + LABEL_WIDTH, top + row * ROW, max(1, round(BAR_WIDTH * value / longest))
        yield text(x - 8, y + 14, label, 'text-anchor="end"')
        yield f'<rect x="{x}" y="{y + 1}" width="{width}" height="17" fill="{OURS if label == "Paddock" else OTHERS}"/>'
        yield text(x + width + 6, y + 14, quantity(value, figures[0].unit))


def draw(figures: list[Figure], hardware: str) -> str:
    by_panel = defaultdict(list)
    for figure in figures:
        if figure.panel:
            by_panel[figure.panel].append(figure)
    panels = sorted(by_panel.values(), key=len, reverse=True)
    shapes: list[str] = []
    top = MARGIN
    for first in range(0, len(panels), COLUMNS):
        for column, panel in enumerate(panels[first:first + COLUMNS]):
            shapes += draw_panel(panel, MARGIN + column * PANEL_WIDTH, top)
        top += (len(bars(panels[first])) + 1) * ROW + MARGIN
    shapes.append(text(MARGIN, top + 4, f"Shorter is better. {hardware}.", 'font-size="11"'))
    width, height = 2 * MARGIN + COLUMNS * PANEL_WIDTH, top + MARGIN
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" '
        f'role="img" font-family="sans-serif" font-size="13" fill="{INK}">',
        "<title>Paddock beside its floors and peers</title>",
        f'<rect width="{width}" height="{height}" rx="6" fill="#fff"/>', *shapes, "</svg>", ""])
