"""Pictures of boxes and text, as SVG."""

import os
from abc import ABC, abstractmethod
from html import escape
from pathlib import Path

CHARACTER_WIDTH = 7
_LINE_HEIGHT, _MARGIN = 14, 8


def shade(number: int, count: int, lightness: int = 78) -> str:
    """One of `count` colours on which black text can be read."""
    return f"hsl({(210 + 360 * number // count) % 360},70%,{lightness}%)"


def _as_text(text: str) -> str:
    """XML has no spelling for most control characters, so they are dropped."""
    return escape("".join(filter(str.isprintable, text)))


class Canvas:
    """Positions are those of upper left corners, in pixels. It is white also on a dark page."""

    def __init__(self) -> None:
        self._shapes: list[str] = []
        self._width = self._height = 0

    def _add(self, shape: str, right: int, bottom: int) -> None:
        self._shapes.append(shape)
        self._width, self._height = max(self._width, right), max(self._height, bottom)

    def box(self, x: int, y: int, width: int, height: int, colour: str, tip: str = "") -> None:
        place = f'x="{x}" y="{y}" width="{width}" height="{height}"'
        title = tip and f"<title>{_as_text(tip)}</title>"
        shape = f'<rect {place} fill="{colour}" stroke="white">{title}</rect>'
        self._add(shape, x + width, y + height)

    def text(self, x: int, y: int, text: str) -> None:
        shape = f'<text x="{x}" y="{y + _LINE_HEIGHT - 3}">{_as_text(text)}</text>'
        self._add(shape, x + CHARACTER_WIDTH * len(text), y + _LINE_HEIGHT)

    def __str__(self) -> str:
        width, height = self._width + 2 * _MARGIN, self._height + 2 * _MARGIN
        return "\n".join(
            [
                f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
                f'viewBox="0 0 {width} {height}" font-family="monospace" font-size="11" '
                'fill="black" xml:space="preserve">',
                '<rect width="100%" height="100%" fill="white"/>',
                f'<g transform="translate({_MARGIN},{_MARGIN})">',
                *self._shapes,
                "</g></svg>\n",
            ]
        )


class Drawable(ABC):
    """Shows itself in a notebook."""

    @abstractmethod
    def draw(self, canvas: Canvas) -> None: ...

    def svg(self, path: str | os.PathLike[str] | None = None) -> str:
        """The picture, which is also written to `path` if there is one."""
        self.draw(canvas := Canvas())
        if path is not None:
            Path(path).write_text(str(canvas), encoding="utf-8")
        return str(canvas)

    def _repr_svg_(self) -> str:
        return self.svg()
