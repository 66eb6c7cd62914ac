"""Images as people save them give the pixels that Pillow shows, or a message that says why not."""

import io
import struct
import subprocess
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps
from support.pictures import clutter, encoded

PHOTO = clutter(61, 43)
ORIENTATION = 0x0112


def with_alpha(image):
    image = image.copy()
    image.putalpha(clutter(*image.size, seed=1).convert("L"))
    return image


def on_white(data):
    image = ImageOps.exif_transpose(Image.open(io.BytesIO(data))).convert("RGBA")
    return np.array(Image.alpha_composite(Image.new("RGBA", image.size, "white"), image))[..., :3]


FILES = {
    "jpeg": encoded(PHOTO, "JPEG"),
    "jpeg-444": encoded(PHOTO, "JPEG", subsampling=0),
    "jpeg-progressive": encoded(PHOTO, "JPEG", progressive=True),
    "jpeg-grey": encoded(PHOTO.convert("L"), "JPEG"),
    "jpeg-cmyk": encoded(Image.merge("CMYK", with_alpha(PHOTO).split()), "JPEG"),
    "jpeg-with-more-after-it": encoded(PHOTO, "JPEG") + b"a phone's motion clip",
    "png": encoded(PHOTO),
    "png-alpha": encoded(with_alpha(PHOTO)),
    "png-grey": encoded(PHOTO.convert("L")),
    "png-grey-alpha": encoded(with_alpha(PHOTO.convert("L"))),
    "png-1-bit": encoded(PHOTO.convert("1")),
    "png-palette": encoded(PHOTO.quantize(13)),
    "png-palette-transparent": encoded(PHOTO.quantize(13), transparency=2),
    "png-colour-key": encoded(PHOTO, transparency=PHOTO.getpixel((30, 20))),
    "png-animated": encoded(PHOTO, save_all=True, append_images=[clutter(61, 43, 5)]),
    "png-one-pixel": encoded(PHOTO.resize((1, 1))),
    "webp": encoded(PHOTO, "WEBP"),
    "webp-lossless-alpha": encoded(with_alpha(PHOTO), "WEBP", lossless=True),
    "webp-alpha": encoded(with_alpha(PHOTO), "WEBP"),
    "webp-animated": encoded(PHOTO, "WEBP", save_all=True, append_images=[clutter(61, 43, 5)]),
}


def assert_within_a_level(actual, expected):
    assert actual.shape == expected.shape
    assert np.abs(actual - expected).max() <= 1


@pytest.mark.parametrize("name", FILES)
def test_each_kind_of_file(pixels, name):
    assert_within_a_level(*pixels(FILES[name]), on_white(FILES[name]))


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP"])
def test_each_orientation(pixels, format):
    for orientation in range(10):  # 0 and 9 mean nothing.
        exif = Image.Exif()
        exif[ORIENTATION] = orientation
        data = encoded(PHOTO, format, exif=exif)
        assert_within_a_level(*pixels(data), on_white(data))


def test_sixteen_bits_are_scaled_and_not_clipped(pixels):
    levels = np.random.default_rng(0).integers(1 << 16, size=(9, 14), dtype=np.uint16)
    [image] = pixels(encoded(Image.fromarray(levels)))
    assert_within_a_level(image, np.stack([np.round(levels / 257)] * 3, axis=2))


def test_an_interlaced_png_of_sixteen_bits(pixels):
    options = ["-v", "error", "-i", "-", "-flags", "+ildct", "-pix_fmt", "rgb48be"]
    options += ["-c:v", "png", "-f", "image2pipe", "-"]
    made = subprocess.run(["ffmpeg", *options], input=FILES["png"], capture_output=True, check=True)
    assert (made.stdout[24], made.stdout[28]) == (16, 1)
    assert_within_a_level(*pixels(made.stdout), on_white(made.stdout))


@pytest.mark.parametrize("name", ["jpeg", "jpeg-progressive", "png", "webp"])
@pytest.mark.parametrize("share", [0.02, 0.5, 0.9])
def test_a_file_that_was_cut_short_is_refused(pixels, name, share):
    with pytest.raises(ValueError, match="image is .*damaged"):
        pixels(FILES[name][: max(int(share * len(FILES[name])), 16)])


def png_that_claims(width, height):
    header = b"IHDR" + struct.pack(">II", width, height) + FILES["png"][24:29]
    return FILES["png"][:12] + header + struct.pack(">I", zlib.crc32(header)) + FILES["png"][33:]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "is empty"),
        (b"<svg/>", "JPEG, PNG or WebP"),
        (encoded(PHOTO, "GIF"), "JPEG, PNG or WebP"),
        (png_that_claims(30_000, 30_000), "30000 x 30000"),
        (png_that_claims(40_000, 1), "40000 x 1"),
    ],
    ids=["empty", "svg", "gif", "many-pixels", "long-side"],
)
def test_other_files_are_refused_with_the_cause(pixels, data, cause):
    with pytest.raises(ValueError, match=cause):
        pixels(data)
