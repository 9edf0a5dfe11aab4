"""A pydicom decoding plugin on imagecodecs, for the compressions that Pillow lacks.

The most common is lossless JPEG, in which catheter labs store their runs.
"""

import imagecodecs
import numpy as np
from pydicom import uid
from pydicom.pixels import get_decoder
from pydicom.pixels.decoders.base import DecodeRunner

_JPEG = (uid.JPEGExtended12Bit, uid.JPEGLossless, uid.JPEGLosslessSV1)
_JPEG_LS = (uid.JPEGLSLossless, uid.JPEGLSNearLossless)
_JPEG_2000 = (uid.JPEG2000Lossless, uid.JPEG2000, uid.HTJ2KLossless, uid.HTJ2KLosslessRPCL, uid.HTJ2K)
_SYNTAXES = _JPEG + _JPEG_LS + _JPEG_2000
_END_OF_IMAGE = b"\xff\xd9"


def register() -> None:
    """pydicom tries its own plugins first."""
    for syntax in _SYNTAXES:
        get_decoder(syntax).add_plugin(__name__, (__name__, decode_frame.__name__))


def is_available(syntax: str) -> bool:
    return syntax in _SYNTAXES


def decode_frame(encoded: bytes, runner: DecodeRunner) -> bytes:
    """The samples as they were stored. pydicom sees to signs and colour spaces."""
    if _END_OF_IMAGE not in encoded:  # libjpeg would fill in the rest
        raise ValueError("a frame breaks off")
    if runner.transfer_syntax in _JPEG:
        as_stored = "RGB" if runner.samples_per_pixel == 3 else None
        samples = imagecodecs.jpeg8_decode(encoded, colorspace=as_stored, outcolorspace=as_stored)
    elif runner.transfer_syntax in _JPEG_LS:
        samples = imagecodecs.jpegls_decode(encoded)
    else:
        samples = imagecodecs.jpeg2k_decode(encoded)
        if runner.photometric_interpretation in ("YBR_ICT", "YBR_RCT"):  # the decoder has undone these
            runner.set_option("photometric_interpretation", "RGB")
    if samples.ndim == 3:
        is_planar = samples.shape != (runner.rows, runner.columns, runner.samples_per_pixel)
        runner.set_option("planar_configuration", int(is_planar))
    runner.set_option("bits_allocated", 8 * samples.itemsize)
    return np.ascontiguousarray(samples).tobytes()
