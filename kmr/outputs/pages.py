"""The parts of a self-contained HTML page. It needs the `plot` extra."""

import base64
import html
import io
from collections.abc import Iterable

from PIL import Image

from kmr.arrays import Array
from kmr.version import __version__

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #222; background: #fff; max-width: 1100px; margin: 2em auto;
       padding: 0 1em }
h1 { overflow-wrap: anywhere } h2 { margin-top: 2em } img { max-width: 100% }
.advice { background: #eef5fa; border-left: 4px solid #0072b2; padding: .7em 1em }
.gallery { display: grid; grid-template-columns: repeat(auto-fill, minmax(190px, 1fr)); gap: 14px }
.gallery img { width: 100%; max-height: 400px; object-fit: contain; image-rendering: pixelated }
.wide { overflow-x: auto } table { border-collapse: collapse; font-size: 14px; font-variant-numeric: tabular-nums }
th, td { padding: .25em .7em; text-align: right; border-bottom: 1px solid #ddd } th { overflow-wrap: anywhere }
th:first-child { text-align: left; min-width: 12em } td { white-space: nowrap }
thead th { overflow-wrap: normal; vertical-align: bottom }
.uncertain { color: #666; font-style: italic }
.same { color: #888; background: #f4f4f4 } .bar { display: flex; width: 220px; height: 14px }
.key { display: inline-block; width: .8em; height: .8em; margin-right: .35em }
figure { margin: 0 } figcaption, footer { font-size: 14px; color: #555; overflow-wrap: anywhere }
footer { margin-top: 3em }
"""


def html_page(title: str, sections: Iterable[str], footer: str) -> str:
    """The title is text, and the rest is markup."""
    title, body = html.escape(title), "\n".join(sections)
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{title}</title><style>{_STYLE}</style></head>\n"
        f"<body>\n<h1>{title}</h1>\n{body}\n<footer>kmr {__version__}. {footer}</footer></body></html>\n"
    )


def thumbnail(picture: Array, caption: str) -> str:
    buffer = io.BytesIO()
    Image.fromarray(picture).save(buffer, "PNG")
    return f"<figure>{embedded_image(buffer, 'png', caption)}<figcaption>{html.escape(caption)}</figcaption></figure>"


def embedded_image(content: io.BytesIO, kind: str, description: str) -> str:
    encoded = base64.b64encode(content.getvalue()).decode()
    return f'<img alt="{html.escape(description)}" src="data:image/{kind};base64,{encoded}">'
