"""A pydicom plugin that hands imagecodecs the compressions which Pillow lacks.

pydicom's own plugin for lossless and 12-bit JPEG is under the GPL, and imagecodecs is needed for TIFF anyway.
"""

from pydicom import uid
from pydicom.pixels import get_decoder
from pydicom.pixels.decoders.base import DecodeRunner

_CODECS = {
    uid.JPEGExtended12Bit: "jpeg_decode",
    uid.JPEGLossless: "jpeg_decode",
    uid.JPEGLosslessSV1: "jpeg_decode",
    uid.JPEGLSLossless: "jpegls_decode",
    uid.JPEGLSNearLossless: "jpegls_decode",
    uid.JPEG2000Lossless: "jpeg2k_decode",
    uid.JPEG2000: "jpeg2k_decode",
    uid.HTJ2KLossless: "jpeg2k_decode",
    uid.HTJ2KLosslessRPCL: "jpeg2k_decode",
    uid.HTJ2K: "jpeg2k_decode",
}


def register() -> None:
    for syntax in _CODECS:
        get_decoder(syntax).add_plugin("viewlearn", (__name__, "decode_frame"))


def is_available(syntax: str) -> bool:
    return syntax in _CODECS


def decode_frame(encoded: bytes, runner: DecodeRunner) -> bytes:
    import imagecodecs

    codec = _CODECS[runner.transfer_syntax]
    # pydicom converts colors itself, by the file's tags, so the JPEG decoder must leave them as they are.
    options = {"colorspace": "RGB", "outcolorspace": "RGB"} if codec == "jpeg_decode" else {}
    frame = getattr(imagecodecs, codec)(encoded, **(options if runner.samples_per_pixel == 3 else {}))
    runner.set_option("planar_configuration", 0)
    runner.set_option("bits_allocated", 8 * frame.itemsize)
    return frame.tobytes()
