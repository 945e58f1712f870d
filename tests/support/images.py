"""Test images with known pixels, and DICOM files made from them."""

import numpy as np
from pydicom import Dataset, FileMetaDataset, uid
from pydicom.encaps import encapsulate

from frozenread.frames.practice import load_practice_frame

RED, BLUE = (220, 20, 20), (20, 20, 220)


def make_tissue():
    """Odd-sized and asymmetric, with glass, ink and cells."""
    return np.ascontiguousarray(load_practice_frame().pixels[400:501, 10:213])


def make_chart():
    """Red on the left and blue on the right, under a white strip."""
    pixels = np.full((64, 96, 3), 255, np.uint8)
    pixels[16:, :48], pixels[16:, 48:] = RED, BLUE
    return pixels


def compute_mean_difference(a, b):
    assert a.shape == b.shape
    return np.abs(a.astype(int) - b).mean()


def make_dicom_dataset(**attributes):
    made = Dataset()
    made.update(attributes)
    return made


def split_into_tiles(pixels, side=32):
    padded = np.pad(pixels, [(0, -pixels.shape[0] % side), (0, -pixels.shape[1] % side), (0, 0)])
    corners = [(top, left) for top in range(0, pixels.shape[0], side) for left in range(0, pixels.shape[1], side)]
    return {(top, left): padded[top : top + side, left : left + side].copy() for top, left in corners}


def write_dicom(path, tiles, syntax=uid.ExplicitVRLittleEndian, encode=None, **attributes):
    """A microscope's DICOM file with `tiles` as its frames."""
    rows, columns, channels = tiles[0].shape
    bits = 8 * tiles[0].itemsize
    header = make_dicom_dataset(
        SOPClassUID=uid.VLMicroscopicImageStorage, SOPInstanceUID=uid.generate_uid(), Modality="GM"
    )
    header.update(make_dicom_dataset(Rows=rows, Columns=columns, SamplesPerPixel=channels, NumberOfFrames=len(tiles)))
    header.update(make_dicom_dataset(BitsAllocated=bits, BitsStored=bits, HighBit=bits - 1, PixelRepresentation=0))
    header.update(make_dicom_dataset(PhotometricInterpretation="RGB", PlanarConfiguration=0))
    header.update(attributes)
    header.PixelData = encapsulate([bytes(encode(tile)) for tile in tiles]) if encode else np.stack(tiles).tobytes()
    header["PixelData"].VR = "OB" if encode or bits == 8 else "OW"
    header.file_meta = FileMetaDataset(make_dicom_dataset(TransferSyntaxUID=syntax))
    header.save_as(path, enforce_file_format=True)


def write_slide(path, pixels, tiles=None, **options):
    """`pixels` as a tiled DICOM slide at 0.5 µm/px."""
    measures = make_dicom_dataset(PixelMeasuresSequence=[make_dicom_dataset(PixelSpacing=[0.0005, 0.0005])])
    slide = {
        "Modality": "SM",
        "ImageType": ["ORIGINAL", "PRIMARY", "VOLUME", "NONE"],
        "TotalPixelMatrixRows": pixels.shape[0],
        "TotalPixelMatrixColumns": pixels.shape[1],
        "SharedFunctionalGroupsSequence": [measures],
    }
    write_dicom(path, tiles or list(split_into_tiles(pixels).values()), **(slide | options))
