"""Test pictures, and the ways that devices and programs save them."""

import struct

import imagecodecs
import numpy as np
import tifffile
from PIL import Image, ImageDraw


def grey_picture(seed=0, shape=(40, 56)):
    """Neither black nor white occurs, so a reader that guesses the scale from the range is caught."""
    return np.random.default_rng(seed).integers(17, 231, shape, dtype=np.uint8)


def colour_picture(seed=0):
    return grey_picture(seed, (40, 56, 3))


def vessel_mask():
    canvas = Image.new("1", (56, 40))
    ImageDraw.Draw(canvas).line([(3, 4), (25, 18), (52, 12)], fill=1, width=5)
    ImageDraw.Draw(canvas).line([(25, 18), (30, 37)], fill=1, width=3)
    return np.array(canvas)


def pillow(path, pixels, mode=None, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    image = Image.fromarray(pixels)
    (image.convert(mode) if mode else image).save(path, **options)
    return path


def with_palette(path, indices, colours, **options):
    image = Image.fromarray(indices.astype(np.uint8))
    image.putpalette(np.asarray(colours, np.uint8).tobytes())
    image.save(path, **options)


def deep_png(path, pixels):
    path.write_bytes(imagecodecs.png_encode(np.ascontiguousarray(pixels)))


def netpbm(path, pixels, maximum, *, text=False):
    kind = (2 if text else 5) + (pixels.ndim == 3)
    header = f"P{kind}\n# a comment\n{pixels.shape[1]} {pixels.shape[0]}\n{maximum}\n"
    body = " ".join(map(str, pixels.ravel())).encode() if text else pixels.astype(">u2").tobytes()
    path.write_bytes(header.encode() + body)


def turned(path, pixels, orientation):
    """Store the pixels so that a viewer which obeys the orientation tag shows them as given."""
    turn = Image.Transpose
    undo = {2: turn.FLIP_LEFT_RIGHT, 3: turn.ROTATE_180, 4: turn.FLIP_TOP_BOTTOM, 5: turn.TRANSPOSE}
    undo |= {6: turn.ROTATE_90, 7: turn.TRANSVERSE, 8: turn.ROTATE_270}
    exif = Image.Exif()
    exif[274] = orientation
    Image.fromarray(pixels).transpose(undo[orientation]).save(path, exif=exif)


def dicom(
    path, frames, photometric="MONOCHROME2", *, bits=None, claimed_shape=None, jpeg=False, preamble=True
):
    """An X-ray angiography file, written without the library that reads it. `frames` is (N, H, W[, 3])."""

    def element(group, number, kind, value):
        value = struct.pack("<H", value) if kind == "US" else value
        value = value.encode() if isinstance(value, str) else value
        value += (b" " if kind in ("CS", "IS") else b"\0") * (len(value) % 2)
        size = struct.pack("<HI", 0, len(value)) if kind in ("OB", "OW") else struct.pack("<H", len(value))
        return struct.pack("<HH", group, number) + kind.encode() + size + value

    def item(number, value=b""):
        value += b"\0" * (len(value) % 2)
        return struct.pack("<HHI", 0xFFFE, number, len(value)) + value

    count, rows, columns = claimed_shape or frames.shape[:3]
    allocated = 8 * frames.itemsize
    angiography = "1.2.840.10008.5.1.4.1.1.12.1"
    syntax = "1.2.840.10008.1.2.4.70" if jpeg else "1.2.840.10008.1.2.1"
    meta = element(2, 2, "UI", angiography) + element(2, 3, "UI", "1.2.3") + element(2, 0x10, "UI", syntax)
    parts = (
        [b"\0" * 128, b"DICM", element(2, 0, "UL", struct.pack("<I", len(meta))), meta] if preamble else []
    )
    parts += [
        element(8, 0x16, "UI", angiography),
        element(8, 0x18, "UI", "1.2.3"),
        element(8, 0x60, "CS", "XA"),
        element(0x28, 2, "US", 3 if frames.ndim == 4 else 1),
        element(0x28, 4, "CS", photometric),
        element(0x28, 6, "US", 0) if frames.ndim == 4 else b"",
        element(0x28, 8, "IS", str(count)) if count > 1 else b"",
        element(0x28, 0x10, "US", rows),
        element(0x28, 0x11, "US", columns),
        element(0x28, 0x100, "US", allocated),
        element(0x28, 0x101, "US", bits or allocated),
        element(0x28, 0x102, "US", (bits or allocated) - 1),
        element(0x28, 0x103, "US", int(frames.dtype.kind == "i")),
    ]
    if jpeg:
        coded = [imagecodecs.jpeg8_encode(frame, lossless=True, predictor=1) for frame in frames]
        parts += [b"\xe0\x7f\x10\0OB\0\0\xff\xff\xff\xff", item(0xE000)]
        parts += [*(item(0xE000, frame) for frame in coded), item(0xE0DD)]
    else:
        parts.append(element(0x7FE0, 0x10, "OB" if allocated == 8 else "OW", frames.tobytes()))
    path.write_bytes(b"".join(parts))
    return path


def _times(pixels, factor):
    return np.rint(pixels * float(factor)).astype(np.uint16)


def _rgb(pixels):
    return pixels if pixels.ndim == 3 else np.dstack([pixels] * 3)


def composite(path, pixels, **metadata):
    planes = np.moveaxis(_rgb(pixels), -1, 0)
    tifffile.imwrite(path, planes, imagej=True, metadata={"axes": "CYX", "mode": "composite", **metadata})


_TABLES = np.eye(3, dtype=np.uint8)[..., None] * np.arange(256, dtype=np.uint8)  # red, green, blue
_SHUFFLE = np.random.default_rng(0).permutation(256)

# File name to writer. Each stores uint8 grey or colour pixels without loss.
ANY_PICTURE = {
    "plain.png": pillow,
    "Œil droit v1.2.PNG": pillow,
    "plain.bmp": pillow,
    "plain.ppm": lambda path, x: pillow(path, _rgb(x)),
    "lossless.webp": lambda path, x: pillow(path, x, lossless=True),
    "really a png.jpg": lambda path, x: pillow(path, x, format="PNG"),
    "lzw.TIF": lambda path, x: pillow(path, x, compression="tiff_lzw"),
    "rgb.png": lambda path, x: pillow(path, x, "RGB"),
    "rgba.png": lambda path, x: pillow(path, x, "RGBA"),
    "rgba.tif": lambda path, x: pillow(path, x, "RGBA"),
    "cmyk.tif": lambda path, x: pillow(path, _rgb(x), "CMYK"),
    "planar.tif": lambda path, x: tifffile.imwrite(
        path, np.moveaxis(_rgb(x), -1, 0), photometric="rgb", planarconfig="separate"
    ),
    "16.png": lambda path, x: deep_png(path, _times(x, 257)),
    "16 rgb.png": lambda path, x: deep_png(path, _times(_rgb(x), 257)),
    "16 rgb.tif": lambda path, x: tifffile.imwrite(path, _times(_rgb(x), 257), photometric="rgb"),
    "16 shifted big-endian.tif": lambda path, x: tifffile.imwrite(path, _times(x, 256), byteorder=">"),
    "16.pnm": lambda path, x: netpbm(path, _times(x, 257), 65535),
    "12 in 16 shifted.png": lambda path, x: deep_png(path, _times(x, 16)),
    "12 in 16 scaled rgb.png": lambda path, x: deep_png(path, _times(_rgb(x), 4095 / 255)),
    "12 in 16.pnm": lambda path, x: netpbm(path, _times(x, 16), 65535),
    "12 as text.pnm": lambda path, x: netpbm(path, _times(x, 16), 4095, text=True),
    "8 as text.pnm": lambda path, x: netpbm(path, x, 255, text=True),
    "8 in 32.tif": lambda path, x: tifffile.imwrite(path, _rgb(x).astype(np.int32), photometric="rgb"),
    "float to 1.tiff": lambda path, x: tifffile.imwrite(path, _rgb(x) / np.float32(255), photometric="rgb"),
    "float to 255.tiff": lambda path, x: tifffile.imwrite(path, _rgb(x) * 1.0, photometric="rgb"),
    "rgb.dcm": lambda path, x: dicom(path, _rgb(x)[None], "RGB"),
    "composite.tif": lambda path, x: composite(path, x),
    "composite 48.tif": lambda path, x: composite(path, _times(x, 257)),
    "composite bgr.tif": lambda path, x: composite(path, _rgb(x)[..., ::-1], LUTs=list(_TABLES[::-1])),
    "channels.ome.tif": lambda path, x: tifffile.imwrite(
        path, np.moveaxis(_rgb(x), -1, 0), photometric="minisblack", metadata={"axes": "CYX"}
    ),
    "exif 6.tif": lambda path, x: turned(path, x, 6),
} | {f"exif {n}.png": lambda path, x, n=n: turned(path, x, n) for n in range(2, 9)}

GREY_PICTURE = ANY_PICTURE | {
    "plain.pgm": pillow,
    "plain.gif": pillow,
    "grey and alpha.png": lambda path, x: pillow(path, x, "LA"),
    "palette.png": lambda path, x: with_palette(path, np.argsort(_SHUFFLE)[x], np.repeat(_SHUFFLE, 3)),
    "palette.tif": lambda path, x: with_palette(path, np.argsort(_SHUFFLE)[x], np.repeat(_SHUFFLE, 3)),
    "black ink.tif": lambda path, x: pillow(path, x, "CMYK"),
    "white is zero.tif": lambda path, x: tifffile.imwrite(path, 255 - x, photometric="miniswhite"),
    "signed white is zero.tif": lambda path, x: tifffile.imwrite(
        path, ~x.astype(np.int16), photometric="miniswhite"
    ),
    "two extra samples.tif": lambda path, x: tifffile.imwrite(
        path, np.dstack([x, x[::-1], 255 - x]), photometric="minisblack", extrasamples=[0, 0]
    ),
    "signed monochrome1 12.dcm": lambda path, x: dicom(
        path, ~x[None].astype(np.int16), "MONOCHROME1", bits=12
    ),
    "float.tif": lambda path, x: pillow(path, x / np.float32(255)),
    "monochrome2.dcm": lambda path, x: dicom(path, x[None]),
    "monochrome1.DCM": lambda path, x: dicom(path, 255 - x[None], "MONOCHROME1"),
    "monochrome1 12.dcm": lambda path, x: dicom(path, 4095 - _times(x[None], 16), "MONOCHROME1", bits=12),
    "monochrome1 shifted.dcm": lambda path, x: dicom(path, _times(255 - x[None], 16), "MONOCHROME1", bits=12),
    "monochrome1 jpeg.dcm": lambda path, x: dicom(path, 255 - x[None], "MONOCHROME1", jpeg=True),
    "signed.dcm": lambda path, x: dicom(path, x[None].astype(np.int16)),
    "IM000001": lambda path, x: dicom(path, x[None]),
    "no preamble": lambda path, x: dicom(path, x[None], preamble=False),
    "1.2.840.113619.7": lambda path, x: dicom(path, x[None], jpeg=True),
}
