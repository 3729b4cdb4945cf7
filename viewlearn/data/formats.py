"""Which format a file is in, by its first bytes."""

import re

FORMAT_NAMES = "JPEG, PNG, WebP, BMP, GIF, PPM, TIFF, JPEG 2000, AVIF, HEIC or DICOM"
HEAD_BYTES = 132
# In the order of testing: a DICOM file may begin as a TIFF, and an AVIF file is also a HEIF.
_SIGNATURES = {
    "DICOM": rb".{128}DICM|[\x02\x08]\0[\0-\x18]\0(?:UL|CS|UI|OB|.\0\0\0)",
    "JPEG": rb"\xff\xd8\xff",
    "PNG": rb"\x89PNG",
    "TIFF": rb"II[*+]\0|MM\0[*+]",
    "WEBP": rb"RIFF....WEBP",
    "BMP": rb"BM.{12}.\0\0\0",
    "GIF": rb"GIF8[79]a",
    "PPM": rb"P[1-6f]\s+(?:#|\d+\s+\d+\s)",
    "JPEG2000": rb"\0\0\0\x0cjP  |\xff\x4f\xff\x51",
    "AVIF": rb"....ftyp(?:....){0,6}avi[fs]",
    "HEIF": rb"....ftyp(?:hei[cxms]|hev[cxms]|m[is]f1)",
}
_ANY = re.compile(b"|".join(b"(?P<%b>%b)" % (name.encode(), start) for name, start in _SIGNATURES.items()), re.DOTALL)


def format_of(head: bytes) -> str | None:
    """The format, as Pillow names it, of a file that begins with these `HEAD_BYTES` bytes."""
    return match.lastgroup if (match := _ANY.match(head)) else None
