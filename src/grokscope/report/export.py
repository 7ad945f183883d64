"""A chart as a file, with a record of its settings and versions inside."""

import html
import io
import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import altair as alt
import vl_convert
from PIL import Image, PngImagePlugin

from grokscope.errors import GrokscopeError
from grokscope.report.style import THEME


def check_formats(given: str | Sequence[str]) -> list[str]:
    """From texts such as `pdf,csv` or `.PNG`."""
    text = given if isinstance(given, str) else ",".join(given)
    formats = [word.strip(". ").lower() for word in text.split(",")] if given else []
    known = [*_ENCODERS, "csv"]
    if unknown := [one for one in formats if one not in known]:
        raise GrokscopeError(f"A figure is saved as {', '.join(known)}, and not as {unknown[0]!r}.")
    return formats


def encode(chart: alt.Chart | alt.LayerChart, format: str, record: Mapping[str, Any]) -> bytes:
    config = THEME | {"font": "sans-serif"}  # the converter brings this font along
    specification = chart.to_dict(validate=False) | {"config": config, "usermeta": record}
    return _ENCODERS[format](specification, json.dumps(record))


def _pdf(specification: dict[str, Any], record: str) -> bytes:
    # A comment after the table of offsets moves none of them.
    body, mark, end = vl_convert.vegalite_to_pdf(specification).rpartition(b"startxref")
    return body + f"% {record}\n".encode() + mark + end


def _svg(specification: dict[str, Any], record: str) -> bytes:
    metadata = f"><metadata>{html.escape(record, quote=False)}</metadata>"
    return vl_convert.vegalite_to_svg(specification).replace(">", metadata, 1).encode()


def _png(specification: dict[str, Any], record: str) -> bytes:
    (text := PngImagePlugin.PngInfo()).add_text("Comment", record)
    with Image.open(io.BytesIO(vl_convert.vegalite_to_png(specification, scale=3))) as image:
        image.save(png := io.BytesIO(), "png", pnginfo=text, dpi=(288, 288))
    return png.getvalue()


_ENCODERS: dict[str, Callable[[dict[str, Any], str], bytes]] = {
    "pdf": _pdf,
    "svg": _svg,
    "png": _png,
    "json": lambda specification, _: json.dumps(specification).encode(),
}
