"""Files that state the size or place of their pixels."""

import nibabel
import numpy as np
import pydicom
from pydicom import uid

FINE = np.diag([0.01, 0.01, 1, 1])


def bar(height=40, width=48):
    """A vessel of 6 pixels' width, off centre and with a stub, so that every turn of it is another mask."""
    mask = np.zeros((height, width), np.uint8)
    mask[8:14] = 1
    mask[14:20, 6:12] = 1
    return mask


def save_nifti(path, frames, affine=FINE, kind=nibabel.Nifti1Image):
    """`frames` is (H, W) or (frames, H, W)."""
    path.parent.mkdir(exist_ok=True)
    kind(np.asarray(frames).T, affine).to_filename(path)
    return path


def save_reoriented(source, target, orientation=((0, 1), (1, -1), (2, 1))):
    """The same in space, but stored in another order. By default upside down."""
    target.parent.mkdir(exist_ok=True)
    image = nibabel.load(source, mmap=False)
    image = nibabel.Nifti1Image(np.atleast_3d(image.dataobj), image.affine)
    image.as_reoriented(np.array(orientation)).to_filename(target)
    return target


def save_nrrd(path, array, *fields):
    sizes = " ".join(map(str, array.shape[::-1]))
    header = ["NRRD0004", "type: uint8", f"dimension: {array.ndim}", f"sizes: {sizes}", "encoding: raw"]
    path.write_bytes("\n".join([*header, *fields, "\n"]).encode() + array.tobytes())
    return path


def item(**attributes):
    dataset = pydicom.Dataset()
    dataset.update(attributes)
    return dataset


def save_dicom(path, pixels, **attributes):
    dataset = item(SOPClassUID=uid.XRayAngiographicImageStorage, **attributes)
    dataset.set_pixel_data(pixels, "MONOCHROME2", 8)
    dataset.save_as(path, enforce_file_format=True)
    return path
