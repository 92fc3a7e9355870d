"""Turn a finished figure into the page's inline picture, and into SVG and PNG files."""

import io
import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager, get_font
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.lines import Line2D
from matplotlib.text import Text

FONT = "DejaVu Sans"  # it comes with matplotlib
INK = "#24292f"  # the page swaps this for its own text colour
MARKERS = {"o": "●", "s": "■", "D": "◆", "^": "▲", "v": "▼", "P": "✚", "X": "✖", "*": "★", "<": "◀", ">": "▶"}
LINK = "view:"  # before a view's address, so that it is not taken for a reference inside the picture


@dataclass(frozen=True)
class Series:
    """An entry of a legend."""

    name: str
    colour: str
    marker: str
    view: str = ""

    @property
    def symbol(self) -> str:
        return MARKERS[self.marker]


@dataclass(frozen=True)
class Chart:
    name: str
    description: str
    legend: Sequence[Series]
    inline: str  # for the page, which writes the legend itself, so that any name fits
    svg: str
    png: bytes


def finished(axes: Axes, name: str, description: str, legend: Sequence[Series]) -> Chart:
    figure = axes.get_figure(root=True)
    assert figure is not None
    ConstrainedLayoutEngine().execute(figure)  # once. A figure that keeps an engine is drawn twice for each file
    inline = _for_the_page(_svg(figure), name)
    handles = [Line2D([], [], color=each.colour, marker=each.marker, linestyle="") for each in legend]
    names = [textwrap.fill(each.name, 40) for each in legend]
    figure.legend(handles, names, loc="upper left", bbox_to_anchor=(1, 1))
    axes.set_title(textwrap.fill(description, 50), fontsize=10.5)
    for points in axes.collections:
        points.set_urls([None])
    box = figure.get_tightbbox().padded(0.1)
    svg, png = _svg(figure, bbox_inches=box), io.BytesIO()
    if foreign := [text for text in figure.findobj(Text) if not text.get_text().isascii()]:
        for text in foreign:
            _make_drawable(text)
        box = figure.get_tightbbox().padded(0.1)
    figure.savefig(png, format="png", dpi=160, facecolor="white", bbox_inches=box)
    return Chart(name, description, legend, inline, svg, png.getvalue())


def _make_drawable(text: Text) -> None:
    """A PNG has only this machine's fonts. A letter that none of them has is written as its code, and not as a box."""
    fonts = {letter: _font_with(letter) for letter in text.get_text() if not letter.isascii()}
    text.set_fontfamily([FONT, *dict.fromkeys(filter(None, fonts.values()))])
    codes = {ord(letter): ascii(letter).strip("'") for letter, font in fonts.items() if font is None}
    text.set_text(text.get_text().translate(codes))


@cache
def _font_with(letter: str) -> str | None:
    fonts = sorted(fontManager.ttflist, key=lambda font: font.name != FONT)
    usable = (font for font in fonts if font.style == "normal" and not font.name.startswith("Last Resort"))
    return next((font.name for font in usable if get_font(font.fname).get_char_index(ord(letter))), None)


def _svg(figure: Figure, **options: Any) -> str:
    text, no_metadata = io.StringIO(), dict.fromkeys(("Date", "Creator", "Format", "Type"))
    figure.savefig(text, format="svg", transparent=True, metadata=no_metadata, **options)
    return text.getvalue()


def _for_the_page(svg: str, name: str) -> str:
    """In the page's text colour, and with ids that no other chart has."""
    svg = svg[svg.index("<svg") :].replace(INK, "currentColor").replace(' target="_blank"', "")
    return re.sub(r'(\bid="|href="#|url\(#)', rf"\1{name}-", svg).replace(f'xlink:href="{LINK}', 'href="')
