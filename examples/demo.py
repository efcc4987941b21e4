"""Renders frames of a zoom into the Mandelbrot set with numpy, and encodes them as PNG with zlib on other threads.

cprof run examples/demo.py
"""

import queue
import struct
import tempfile
import threading
import zlib
from pathlib import Path

import numpy as np

WIDTH, HEIGHT, FRAMES, ENCODERS = 640, 400, 16, 2
CENTRE = -0.743643 + 0.131825j


def escape_times(span: float, limit: int = 60) -> np.ndarray:
    reals = np.linspace(-span, span, WIDTH)
    imaginaries = np.linspace(-span, span, HEIGHT) * HEIGHT / WIDTH
    points = CENTRE + reals[np.newaxis, :] + 1j * imaginaries[:, np.newaxis]
    values = np.zeros_like(points)
    times = np.zeros(points.shape)
    with np.errstate(all="ignore"):
        for _ in range(limit):
            values = values * values + points
            times += np.abs(values) < 2
    return times / limit


def colour(times: np.ndarray) -> np.ndarray:
    channels = [np.sin(times * np.pi * turns) ** 2 for turns in (1, 2, 3)]
    return (np.stack(channels, axis=-1) * 255).astype(np.uint8)


def subtract_left(row: bytes) -> bytes:
    """PNG's "sub" filter. A loop in Python, which the profile finds: numpy would do it in one line."""
    filtered = bytearray(row)
    for index in range(3, len(row)):
        filtered[index] = (row[index] - row[index - 3]) & 255
    return b"\x01" + filtered


def chunk(kind: bytes, content: bytes) -> bytes:
    return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))


def encode_png(pixels: np.ndarray) -> bytes:
    header = struct.pack(">IIBBBBB", WIDTH, HEIGHT, 8, 2, 0, 0, 0)
    rows = b"".join(subtract_left(row.tobytes()) for row in pixels)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(rows, 9)) + chunk(b"IEND", b"")


def encode_all(frames: "queue.Queue[tuple[Path, np.ndarray] | None]") -> None:
    while frame := frames.get():
        path, pixels = frame
        path.write_bytes(encode_png(pixels))


def main() -> None:
    frames: queue.Queue[tuple[Path, np.ndarray] | None] = queue.Queue(maxsize=2)
    encoders = [threading.Thread(target=encode_all, args=[frames], name=f"encoder {n}") for n in range(ENCODERS)]
    for encoder in encoders:
        encoder.start()
    with tempfile.TemporaryDirectory() as folder:
        for number in range(FRAMES):
            frames.put((Path(folder, f"{number}.png"), colour(escape_times(span=1.5 * 0.8**number))))
        for _ in encoders:
            frames.put(None)
        for encoder in encoders:
            encoder.join()
        size = sum(path.stat().st_size for path in Path(folder).iterdir())
    print(f"{FRAMES} frames, {size // 1024} KiB")


if __name__ == "__main__":
    main()
