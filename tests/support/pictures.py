"""Pictures and videos that the tests draw."""

import base64
import io
import subprocess

import numpy as np
from PIL import Image, ImageDraw, ImageFont


def shape(kind, colour, size=(400, 300)):
    """One circle, square or triangle on white."""
    image = Image.new("RGB", size, "white")
    x, y, r = size[0] // 2, size[1] // 2, min(size) // 3
    draw = ImageDraw.Draw(image)
    if kind == "triangle":
        draw.polygon([(x, y - r), (x + r, y + r), (x - r, y + r)], colour)
    else:
        (draw.ellipse if kind == "circle" else draw.rectangle)((x - r, y - r, x + r, y + r), colour)
    return image


def word(text, size=(480, 200)):
    image = Image.new("RGB", size, "white")
    centre = (size[0] // 2, size[1] // 2)
    ImageDraw.Draw(image).text(centre, text, "black", ImageFont.load_default(80), anchor="mm")
    return image


def clutter(width: int, height: int, seed: int = 0) -> Image.Image:
    """Gradients, noise and hard edges, on which resizing filters differ. It has no symmetry."""
    rng = np.random.default_rng(seed)
    y, x = np.mgrid[:height, :width]
    waves = [np.sin(x * rng.uniform(0, 0.2) + y * rng.uniform(0, 0.2)) for _ in range(3)]
    levels = 128 + 90 * np.stack(waves, axis=2) + rng.uniform(-35, 35, (height, width, 3))
    image = Image.fromarray(levels.astype(np.uint8))
    draw = ImageDraw.Draw(image)
    for _ in range(6):
        (left, right), (top, bottom) = (np.sort(rng.integers(n, size=2)) for n in (width, height))
        draw.ellipse((left, top, right, bottom), tuple(rng.choice([0, 255], 3).tolist()))
    return image


def encoded(image: Image.Image, format: str = "PNG", **options: object) -> bytes:
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def in_base64(data):
    return base64.b64encode(data if isinstance(data, bytes) else encoded(data)).decode()


def data_url(data: bytes | Image.Image, media_type: str = "image/png") -> str:
    return f"data:{media_type};base64,{in_base64(data)}"


def write_video(path, frames, fps, codec=("-c:v", "png")):
    """The default codec loses nothing."""
    size = "{}x{}".format(*frames[0].size)
    source = ["-f", "rawvideo", "-pix_fmt", "rgb24", "-s", size, "-r", str(fps), "-i", "-"]
    pixels = b"".join(frame.tobytes() for frame in frames)
    subprocess.run(["ffmpeg", "-v", "error", "-y", *source, *codec, path], input=pixels, check=True)
    return path
