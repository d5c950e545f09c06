"""NIfTI volumes, through nibabel."""

import gzip
import json
import re
import struct
import zlib
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from fuselet.errors import InputError, from_extra
from fuselet.formats.common import SOFTWARE, decoding
from fuselet.formats.deflating import deflated
from fuselet.image import Array, Meaning
from fuselet.image.volume import Grid, Volume
from fuselet.runtime.limits import check_size
from fuselet.runtime.threads import Workers

SUFFIXES = (".nii", ".nii.gz")
FLIP = np.diag([-1.0, -1, 1, 1])  # it counts towards the right and the front
MILLIMETRES = {"meter": 1000, "micron": 0.001}
NAMED = {"PT": "pet|spect|suv|[zt]stat|[zt]map|spmt", "CT": "ct", "MR": "mri?|t[12]w?|flair"}
STATISTICS = range(2, 25)  # intent codes
RGB = np.dtype([(colour, np.uint8) for colour in "RGB"])
GZIP_HEADER = gzip.compress(b"", mtime=0)[:10]


def is_nifti(path: Path) -> bool:
    return path.name.lower().endswith(SUFFIXES)


def open_volume(path: Path) -> Volume:
    nibabel = from_extra("nibabel", "scans", f"{path}, a NIfTI file,")
    with decoding(path):
        file = nibabel.load(path)
        header, shape, dtype = file.header, (*file.shape, 1, 1)[: max(3, len(file.shape))], file.get_data_dtype()
        affine = np.diag([*[MILLIMETRES.get(header.get_xyzt_units()[0], 1)] * 3, 1]) @ FLIP @ file.affine
    if (count := int(np.prod(shape[3:]))) > 1:
        raise InputError(f"{path} holds {count} volumes; save the one that you want, or their mean")
    if dtype.kind == "c":
        raise InputError(f"{path} holds complex numbers; save their magnitude")
    if not np.isfinite(affine).all() or not np.linalg.det(affine) or min(shape) < 1:
        raise InputError(f"{path} has no valid size or place in its header; export it again")
    check_size(path, shape[:2], shape[2])
    return Volume(
        partial(_read, path, shape[:3]),
        Grid((shape[1], shape[0]), affine, np.arange(float(shape[2]))),
        str(path),
        Meaning(modality=_modality(path, header)),
        np.dtype(np.uint8 if dtype.names else np.float32),
        3 if dtype.names else 1,
        (path,),
        header=header,
        is_placed=bool(header["sform_code"] or header["qform_code"]),
    )


def _modality(path: Path, header: Any) -> str:
    """The format has no field for it. dcm2niix writes it to a file beside, and BIDS puts it in the name."""
    stem = re.sub(r"(?i)\.nii(\.gz)?$", "", path.name)
    with suppress(OSError, ValueError, KeyError, TypeError):
        return str(json.loads(path.with_name(f"{stem}.json").read_bytes())["Modality"])
    if header["intent_code"] in STATISTICS:
        return "PT"
    stem = stem.rpartition("_")[2] if stem.startswith("sub-") else stem
    found = [own for own, words in NAMED.items() if re.search(f"(?i)(?<![a-z])({words})(?![a-z])", stem)]
    return found[0] if len(found) == 1 else ""


def _read(path: Path, shape: tuple[int, ...], _workers: Workers) -> Array:
    nibabel = from_extra("nibabel", "scans", str(path))
    with decoding(path), nibabel.openers.ImageOpener(path) as stream:
        file = type(nibabel.load(path)).from_stream(stream.fobj)
        slices = file.dataobj.reshape(shape)
        voxels = np.empty((*shape[::-1], 3 if slices.dtype.names else 1), np.float32)
        for index, out in enumerate(voxels):
            own = slices[..., index].T
            out[:] = np.dstack([own[colour] for colour in "RGB"]) if own.dtype.names else own[..., None]
            np.copyto(out, np.nan, where=np.isinf(out))
        stream.read()  # gzip's checksum is at its end
    return voxels


def write(path: Path, model: Volume, grid: Grid, slices: Iterable[Array], workers: Workers) -> None:
    """Nothing passes from the model's header but the name of its space."""
    nibabel, slices = from_extra("nibabel", "scans", "NIfTI output"), iter(slices)
    first, header, affine = next(slices), nibabel.Nifti1Header(), FLIP @ grid.affine
    header.set_data_shape((*grid.shape[::-1], len(grid.levels)))
    header.set_data_dtype(RGB if first.shape[2] == 3 else first.dtype)
    is_nifti_model = isinstance(model.header, nibabel.Nifti1Header)
    space = (int(model.header["sform_code"]) or int(model.header["qform_code"]) if is_nifti_model else 0) or 1
    is_sheared = np.abs((ways := affine[:3, :3] / grid.spacing).T @ ways - np.eye(3)).max() > 1e-3
    header.set_sform(affine, space)
    header.set_qform(affine, 0 if is_sheared else space)
    header.set_xyzt_units("mm")
    header["descrip"], header["vox_offset"] = SOFTWARE, 352
    parts = chain([header.binaryblock + bytes(4)], (own.tobytes() for own in chain([first], slices)))
    with path.open("wb") as file:
        file.writelines(_zipped(parts, workers) if path.suffix.lower() == ".gz" else parts)


def _zipped(parts: Iterable[bytes], workers: Workers) -> Iterable[bytes]:
    checksum = size = 0
    yield GZIP_HEADER
    for part, packed in deflated(bytes, parts, workers):
        checksum, size = zlib.crc32(part, checksum), size + len(part)
        yield packed
    yield struct.pack("<II", checksum, size % 2**32)
