"""The parts of a self-contained HTML page."""

import base64
import html
from collections.abc import Iterable
from importlib import resources

from rasterio.io import MemoryFile

from kmr.arrays import Array
from kmr.files.gdal import gdal_session
from kmr.platform.host import ignoring_warnings
from kmr.version import __version__

_MOST_LOSSLESS_PIXELS = 1_200_000


def html_page(title: str, body: str, style: str = "") -> str:
    """The title is text, and the body is markup. `style` adds to the look that all pages share."""
    style = resources.files(__package__).joinpath("pages.css").read_text("utf-8") + style
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1"><link rel="icon" href="data:,">'
        f"<title>{html.escape(title)}</title><style>{style}</style></head>\n<body>\n{body}</body></html>\n"
    )


def article_page(title: str, sections: Iterable[str], footer: str) -> str:
    """One that is read from top to bottom. The sections and the footer are markup."""
    header, article = f'<span class="brand">kmr</span><h1>{html.escape(title)}</h1>', "\n".join(sections)
    footer = f"kmr {__version__}. {footer}"
    return html_page(title, f"<header>{header}</header>\n<article>{article}</article>\n<footer>{footer}</footer>")


def map_figure(picture: Array, caption: str) -> str:
    return f"<figure>{image_tag(picture_url(picture), caption)}<figcaption>{html.escape(caption)}</figcaption></figure>"


def image_tag(url: str, description: str) -> str:
    return f'<img alt="{html.escape(description)}" src="{url}">'


def data_url(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def picture_url(picture: Array) -> str:
    """From RGB or RGBA as (rows, cols, channels). Large RGB becomes a JPEG, and any other a PNG."""
    rows, cols, count = picture.shape
    is_lossy = count == 3 and rows * cols > _MOST_LOSSLESS_PIXELS
    driver, options = ("JPEG", {"quality": 85}) if is_lossy else ("PNG", {"zlevel": 4})
    with gdal_session("cannot make a picture"), ignoring_warnings(), MemoryFile() as file:
        with file.open(driver, cols, rows, count, dtype="uint8", **options) as dataset:
            dataset.write(picture.transpose(2, 0, 1))
        return data_url(file.read(), driver.lower())
