"""A floor plan, from a picture or a page of a PDF, as one kind of picture that every browser shows."""

import io
import threading
import warnings
from contextlib import closing
from typing import NamedTuple

from PIL import Image, ImageOps, UnidentifiedImageError

from radiofix.errors import InputError, TooLargeError

MAX_PIXELS = 80_000_000  # an A0 sheet at 200 dots an inch has 62 million
KEPT_PX = 4096  # on the longer side; phones pan no larger picture smoothly
_SMALLEST_PX = 16
_FORMATS = ("PNG", "JPEG", "WEBP", "GIF", "TIFF", "BMP")
_PDF_HEADER_BYTES = 1024
_PDFIUM = threading.Lock()  # it is not thread-safe


class Picture(NamedTuple):
    data: bytes
    width_px: int
    height_px: int


def read_picture(data: bytes, page: int = 1) -> Picture:
    """Only the pixels are kept, so that nothing else in an upload is ever served."""
    image = _pdf_page(data, page) if b"%PDF-" in data[:_PDF_HEADER_BYTES] else _image(data)
    if min(image.size) < _SMALLEST_PX:
        raise InputError(f"this picture is {image.width} × {image.height} pixels, too small to be a plan")
    image.info.clear()
    image.save(encoded := io.BytesIO(), "WEBP", quality=90, method=1)
    return Picture(encoded.getvalue(), *image.size)


def _image(data: bytes) -> Image.Image:
    too_many = TooLargeError(f"this picture has over {MAX_PIXELS // 10**6} million pixels; save it smaller")
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(io.BytesIO(data), formats=_FORMATS) as opened:
            if opened.width * opened.height > MAX_PIXELS:
                raise too_many
            image = ImageOps.exif_transpose(opened)
            if image.mode.startswith("I;16"):  # converting would clip it to white
                image = image.point(lambda level: level / 256)
            image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    except Image.DecompressionBombError:
        raise too_many from None
    except UnidentifiedImageError:
        raise InputError("a plan is a PNG, JPEG, WebP, GIF, TIFF, BMP or PDF file, and this is none of them") from None
    except TooLargeError:
        raise
    except (OSError, ValueError, SyntaxError, EOFError):
        raise InputError("this picture is damaged or cut short") from None
    image.thumbnail((KEPT_PX, KEPT_PX))
    return image


def _pdf_page(data: bytes, number: int) -> Image.Image:
    import pypdfium2

    try:
        with _PDFIUM, closing(pypdfium2.PdfDocument(data)) as document:
            if not 1 <= number <= len(document):
                raise InputError(f"this PDF has no page {number}, only {len(document)} - at `page`")
            page = document[number - 1]
            with closing(page.render(scale=(KEPT_PX - 0.5) / max(page.get_size()))) as bitmap:
                image: Image.Image = bitmap.to_pil().convert("RGB")
                return image
    except pypdfium2.PdfiumError:
        raise InputError("this PDF is damaged, or needs a password") from None
