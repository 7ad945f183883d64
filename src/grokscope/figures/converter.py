"""The program that `export.draw` starts. It reads charts as JSON, and prints pictures as base64.

A chart's unit is the point. Its `usermeta`, the record of its settings, is stored in the picture.
"""

import base64
import html
import io
import json
import re
import sys
from typing import Any

import vl_convert
from PIL import Image, PngImagePlugin

_DPI = 300


def _pdf(spec: dict[str, Any], record: str) -> bytes:
    # A comment after the table of offsets moves none of them.
    body, mark, end = vl_convert.vegalite_to_pdf(spec).rpartition(b"startxref")
    return body + f"% {record}\n".encode() + mark + end


def _svg(spec: dict[str, Any], record: str) -> bytes:
    tag, rest = vl_convert.vegalite_to_svg(spec).split(">", 1)
    tag = re.sub(r' (width|height)="([\d.]+)"', r' \1="\2pt"', tag)
    return f"{tag}><metadata>{html.escape(record, quote=False)}</metadata>{rest}".encode()


def _png(spec: dict[str, Any], record: str) -> bytes:
    (text := PngImagePlugin.PngInfo()).add_text("Comment", record)
    with Image.open(io.BytesIO(vl_convert.vegalite_to_png(spec, scale=_DPI / 72))) as image:
        image.save(png := io.BytesIO(), "png", pnginfo=text, dpi=(_DPI, _DPI))
    return png.getvalue()


if __name__ == "__main__":
    for spec, format in json.load(sys.stdin):
        convert = {"pdf": _pdf, "svg": _svg, "png": _png}[format]
        print(base64.b64encode(convert(spec, json.dumps(spec["usermeta"]))).decode())
