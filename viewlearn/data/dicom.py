"""DICOM files, through pydicom: decompressed, rescaled, windowed and with white where a viewer shows it."""

import warnings
from typing import BinaryIO

import numpy as np
import pydicom
from pydicom import pixels, uid

from viewlearn.data import dicom_codecs
from viewlearn.data.picture import Picture, Unreadable, check_pixel_count, values_of_array, widened
from viewlearn.sizes import Size

# Scanners break the standard's rules for text fields all the time, and none of that concerns the pixels.
warnings.filterwarnings("ignore", module=r"pydicom\.")
dicom_codecs.register()


def dicom_size(file: BinaryIO) -> Size | None:
    """None for a file without an image, such as a report or a DICOMDIR."""
    header = pydicom.dcmread(file, stop_before_pixels=True, force=True, specific_tags=["Rows", "Columns"])
    return (header.Rows, header.Columns) if "Rows" in header else None


def read_dicom(file: BinaryIO) -> Picture:
    if (size := dicom_size(file)) is None:
        raise Unreadable("a DICOM file without an image")
    check_pixel_count(*size)
    file.seek(0)
    dataset = pydicom.dcmread(file, force=True)
    if "TransferSyntaxUID" not in dataset.file_meta:  # Old files have no preamble to say it.
        implicit, little = dataset.original_encoding
        explicit = uid.ExplicitVRLittleEndian if little else uid.ExplicitVRBigEndian
        dataset.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian if implicit else explicit
    stored = pixels.pixel_array(dataset, index=0)
    inverted = False
    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        values = pixels.apply_color_lut(stored, dataset)
    elif stored.ndim == 3:
        values = widened(stored, dataset.BitsStored)
    else:
        values, inverted = _gray(stored, dataset)
    frames, patient = int(dataset.get("NumberOfFrames") or 1), str(dataset.get("PatientID") or "").strip()
    return Picture(values_of_array(values), inverted, frames, patient)


def _gray(stored: np.ndarray, dataset: pydicom.Dataset) -> tuple[np.ndarray, bool]:
    """The values, and whether low ones are still to be made white."""
    _lift_functional_groups(dataset)
    inverted = dataset.PhotometricInterpretation == "MONOCHROME1"
    values = pixels.apply_modality_lut(stored, dataset)
    if (shown := _windowed(values, dataset)) is not None:
        return np.rint(255 * (1 - shown if inverted else shown)).astype(np.uint8), False
    if stored.dtype.kind != "u" or not np.array_equal(values, stored):
        return values.astype(np.float32), inverted
    bits = dataset.BitsStored
    # Many files declare 16 bits and use 12, so their white is left to the data set's scale.
    if inverted and (bits < 16 or stored.max() >= 2 ** (bits - 2)):
        stored, inverted = 2**bits - 1 - stored, False
    return widened(stored, bits), inverted


def _windowed(values: np.ndarray, dataset: pydicom.Dataset) -> np.ndarray | None:
    """From 0 to 1, through the file's first lookup table or window; None if it has neither."""
    if tables := dataset.get("VOILUTSequence"):
        shown = pixels.apply_voi(np.rint(values).astype(np.int64), dataset)
        return np.minimum(shown / (2 ** tables[0].LUTDescriptor[2] - 1), 1)
    if dataset.get("WindowCenter") is None or np.ravel(dataset.get("WindowWidth") or 0)[0] <= 0:
        return None
    if np.ravel(dataset.WindowWidth)[0] <= 1 or "BitsStored" not in dataset:  # Floats, or fractions of a unit
        dataset.VOILUTFunction, dataset.BitsStored, dataset.PixelRepresentation = "LINEAR_EXACT", 16, 0
    # pydicom's output range depends on several tags. The ends of the number line show what it is.
    with np.errstate(over="ignore"):
        low, high = pixels.apply_windowing(np.array([-1e30, 1e30]), dataset)
        return (pixels.apply_windowing(values, dataset) - low) / (high - low)


def _lift_functional_groups(dataset: pydicom.Dataset) -> None:
    """Enhanced files keep the rescale and the window by frame, where pydicom does not look for them."""
    for name in ("SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence"):
        for group in dataset.get(name, [])[:1]:
            for part in ("PixelValueTransformationSequence", "FrameVOILUTSequence"):
                for item in group.get(part, [])[:1]:
                    dataset.update(item)
