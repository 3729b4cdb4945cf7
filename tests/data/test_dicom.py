import imagecodecs
import numpy as np
import pydicom
import pytest
from pydicom import uid
from pydicom.encaps import encapsulate

from viewlearn.data import Preprocessing, check_dataset, load_dataset, read_images

GRAY = np.random.default_rng(0).integers(0, 256, (8, 8), np.uint8)
TWELVE_BITS = np.rint(GRAY / 255 * 4095).astype(np.uint16)


@pytest.fixture
def dicom(tmp_path):
    def dicom(name, values, polarity="MONOCHROME2", bits=None, compression=None, **tags):
        dataset = pydicom.Dataset()
        dataset.SOPClassUID = uid.SecondaryCaptureImageStorage
        dataset.set_pixel_data(values, polarity, bits or 8 * values.itemsize)
        dataset.update(tags)
        if compression:
            dataset.file_meta.TransferSyntaxUID, encode = compression
            dataset.PixelData = encapsulate([bytes(encode(values))])
        dataset.save_as(tmp_path / name, enforce_file_format=True)
        return tmp_path / name

    return dicom


def shown(folder):
    return load_dataset(folder, size=(8, 8)).pixels[..., 0].astype(int)


def test_every_depth_and_polarity_shows_one_picture(tmp_path, dicom):
    for bits in (8, 10, 12, 14, 16):
        values = np.rint(GRAY / 255 * (2**bits - 1)).astype("u1" if bits == 8 else "u2")
        dicom(f"{bits}.dcm", values, bits=bits)
        dicom(f"{bits}-inverted.dcm", 2**bits - 1 - values, "MONOCHROME1", bits)
    assert (shown(tmp_path) == GRAY).all()


def test_twelve_bits_that_are_declared_as_sixteen(tmp_path, dicom):
    dicom("a.dcm", TWELVE_BITS)
    dicom("b.dcm", 4095 - TWELVE_BITS, "MONOCHROME1")
    assert (shown(tmp_path) == GRAY).all()


@pytest.mark.parametrize("polarity", ["MONOCHROME1", "MONOCHROME2"])
def test_the_first_window_applies_to_rescaled_values(tmp_path, dicom, polarity):
    units = np.resize([-1000, -100, 2, 155, 900], (8, 8))
    window = {"WindowCenter": [28, 500], "WindowWidth": [256, 2000]}
    dicom("a.dcm", (2 * (units + 1024)).astype("u2"), polarity, RescaleSlope=0.5, RescaleIntercept=-1024, **window)
    expected = np.resize([0, 0, 102, 255, 255], (8, 8))
    assert (shown(tmp_path) == (255 - expected if polarity == "MONOCHROME1" else expected)).all()


def test_a_lookup_table_goes_before_the_window(tmp_path, dicom):
    table = pydicom.Dataset()
    table.add_new("LUTDescriptor", "US", [256, 0, 12])
    table.add_new("LUTData", "US", [0] * 128 + [4095] * 128)
    dicom("a.dcm", GRAY, VOILUTSequence=[table], WindowCenter=10, WindowWidth=20)
    assert (shown(tmp_path) == 255 * (GRAY >= 128)).all()


def test_without_a_window_rescaled_values_share_one_scale(tmp_path, dicom):
    units = np.linspace(-1000, 1040, 64).reshape(8, 8).round()
    dicom("a.dcm", units.astype("i2"))
    dicom("b.dcm", (units + 1024).astype("u2"), RescaleSlope=1, RescaleIntercept=-1024)
    assert np.abs(shown(tmp_path) - (units + 1000) / 8).max() <= 0.5


@pytest.mark.parametrize(
    "compression",
    [
        (uid.JPEGLosslessSV1, lambda values: imagecodecs.jpeg8_encode(values, lossless=True, bitspersample=12)),
        (uid.JPEGExtended12Bit, lambda values: imagecodecs.jpeg8_encode(values, level=100, bitspersample=12)),
        (uid.JPEGLSLossless, imagecodecs.jpegls_encode),
        (uid.JPEG2000Lossless, lambda values: imagecodecs.jpeg2k_encode(values, codecformat="J2K", bitspersample=12)),
    ],
    ids=lambda compression: compression[0].keyword,
)
def test_compressions(tmp_path, dicom, compression):
    dicom("a.dcm", TWELVE_BITS, bits=12, compression=compression)
    assert (shown(tmp_path) == GRAY).all()


def test_an_export_has_no_extensions_and_holds_reports(tmp_path, dicom):
    dicom("IM0001", GRAY)
    dicom("1.2.840.17", np.stack([GRAY, ~GRAY]))
    report = pydicom.dcmread(dicom("SR0001", GRAY))
    del report.Rows, report.Columns, report.PixelData
    report.save_as(tmp_path / "SR0001")
    data = load_dataset(tmp_path, size=(8, 8))
    assert data.names == ["1.2.840.17", "IM0001"]
    assert (data.pixels[..., 0] == GRAY).all()
    assert any("only the first is read: 1" in note for note in data.notes)
    assert "without an image" in next(read_images(tmp_path / "SR0001", Preprocessing((8, 8)))).errors[0]


@pytest.mark.parametrize(
    ("patient", "group", "count"), [("P{}", None, 10), ("P{}", "none", 30), ("ANONYMOUS", None, 30), ("", None, 30)]
)
def test_patients_are_groups(tmp_path, dicom, patient, group, count):
    for row, values in enumerate(np.random.default_rng(1).integers(0, 256, (30, 8, 8), np.uint8)):
        dicom(f"IM{row}", values, PatientID=patient.format(row // 3))
    (tmp_path / "labels.csv").write_text("path,label\n" + "".join(f"IM{row},{row % 4}\n" for row in range(30)))
    data = load_dataset(tmp_path / "labels.csv", size=(8, 8), group=group)
    assert len(set(data.groups)) == len(set(zip(data.groups, data.splits, strict=True))) == count


def test_a_huge_image_is_refused_from_its_header(tmp_path, dicom):
    dicom("a.dcm", GRAY, Rows=60_000, Columns=60_000)
    assert "limit of 120,000,000 pixels" in check_dataset(tmp_path, size=(8, 8)).problems[0]
