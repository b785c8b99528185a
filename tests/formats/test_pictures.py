import io

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from radiofix.errors import InputError, TooLargeError
from radiofix.formats.pictures import KEPT_PX, read_picture


def saved(image, kind, **options):
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def shown(data, page=1):
    picture = read_picture(data, page)
    image = Image.open(io.BytesIO(picture.data))
    assert (image.format, image.size) == ("WEBP", picture[1:]) and not image.getexif()
    return image.convert("L")


@pytest.mark.parametrize(
    ("kind", "mode"), [("PNG", "RGBA"), ("PNG", "P"), ("JPEG", "CMYK"), ("GIF", "L"), ("TIFF", "RGB"), ("BMP", "L")]
)
def test_pictures_of_every_kind_look_the_same(kind, mode):
    image = shown(saved(Image.new("RGB", (60, 40), (102, 102, 102)).convert(mode), kind))
    assert image.size == (60, 40) and image.getpixel((9, 9)) == pytest.approx(102, abs=3)


def test_a_scanners_16_bits_are_not_clipped_to_white():
    assert shown(saved(Image.new("I;16", (60, 40), 102 * 256), "PNG")).getpixel((9, 9)) == pytest.approx(102, abs=3)


def test_a_photo_is_turned_upright_and_a_large_one_made_smaller():
    (exif := Image.Exif())[0x0112] = 6
    assert shown(saved(Image.new("L", (2 * KEPT_PX, 100)), "JPEG", exif=exif)).size == (50, KEPT_PX)


def test_a_pdf_gives_the_page_that_is_asked_for():
    pdf = saved(Image.new("L", (400, 20), 255), "PDF", save_all=True, append_images=[Image.new("L", (20, 400), 0)])
    second = shown(pdf, 2)
    assert second.height == KEPT_PX and second.getpixel((99, 99)) < 9
    with pytest.raises(InputError, match="no page 3"):
        read_picture(pdf, 3)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "none of them"),
        (b"<svg xmlns='http://www.w3.org/2000/svg'/>", "none of them"),
        (b"%PDF-1.7 and no more", "damaged"),
        (saved(Image.linear_gradient("L"), "PNG")[:200], "cut short"),
        (saved(Image.new("L", (4, 400)), "PNG"), "too small"),
    ],
)
def test_what_is_no_plan_is_refused_with_the_cause(data, message):
    with pytest.raises(InputError, match=message):
        read_picture(data)


@pytest.mark.parametrize("side_px", [9500, 20_000])
def test_too_many_pixels_are_refused_from_the_header(side_px):
    data = bytearray(saved(Image.new("L", (20, 20)), "BMP"))
    data[18:26] = side_px.to_bytes(4, "little") * 2
    with pytest.raises(TooLargeError, match="80 million pixels"):
        read_picture(bytes(data))


@given(st.sampled_from(["PNG", "JPEG", "GIF", "TIFF", "WEBP"]), st.integers(0, 150), st.integers(0, 255))
def test_a_damaged_picture_is_read_or_refused(kind, at, value):
    data = bytearray(saved(Image.linear_gradient("L").resize((32, 32)), kind))
    data[at % len(data)] = value
    try:
        assert read_picture(bytes(data)).data.startswith(b"RIFF")
    except InputError as error:
        assert "picture" in str(error) or "none of them" in str(error)
