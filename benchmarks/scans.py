"""Medical volumes and satellite scenes, as whole commands."""

import numpy as np
import pydicom
import rasterio
from bench import FUSELET, check, processes, program
from pictures import texture

SLICES = 300


def series(folder, modality, placed):
    """Without their places, the slices are separate pictures."""
    folder.mkdir(parents=True)
    ground = 6 * texture((512 + SLICES, 512), 1, sum(modality.encode())).astype(np.int16)
    body = np.hypot(*np.indices((512, 512)) - 256) < 200
    for index in range(SLICES):
        file = pydicom.Dataset()
        file.update({"SOPClassUID": pydicom.uid.CTImageStorage, "Modality": modality, "SeriesInstanceUID": "1.2"})
        file.update({"PixelSpacing": [1, 1], "ImageOrientationPatient": [1, 0, 0, 0, 1, 0]})
        if placed:
            file.ImagePositionPatient = [0, 0, index] if modality == "CT" else [0.3, -0.4, index + 0.3]
        file.set_pixel_data(ground[index : index + 512] * body, "MONOCHROME2", 16)
        file.save_as(folder / f"{index}.dcm", enforce_file_format=True)
    return folder


@check
def volumes(bench):
    """fuse --preset medical, two series of 512×512×300 on different grids, beside 300 separate pairs"""
    for second in ("MR", "PT"):
        whole, pairs = (
            [series(bench.scratch / f"{second}{placed}" / own, own, placed) for own in ("CT", second)]
            for placed in (True, False)
        )
        fuse = [FUSELET, "fuse", "--preset", "medical", "--overwrite", "-o"]
        names = {"pictures": "", "NIfTI": ".nii.gz", "DICOM": ".dcm"}
        (apart, _), *found = processes(
            [*fuse, bench.scratch / f"pairs{second}", *pairs, "--each"],
            *([*fuse, bench.scratch / f"out{ending}", *whole] for ending in names.values()),
            rounds=1,
        )
        each = (f"{name} {time:.1f} s, {peak:.0f} MB" for name, (time, peak) in zip(names, found, strict=True))
        yield f"CT and {second}: {'; '.join(each)}; separate pairs {apart:.1f} s"


def scene(path, pixels, metres):
    place = {"crs": "EPSG:32633", "transform": rasterio.Affine(metres, 0, 500_000, 0, -metres, 4_000_000)}
    with rasterio.open(path, "w", "GTiff", *pixels.shape[::-1], dtype="uint16", tiled=True, **place) as file:
        file.write(pixels)
    return path


@check
def pansharpen_speed(bench):
    """pansharpen, 100 MP by four 16-bit bands, tiled GeoTIFFs, whole process"""
    ground = np.moveaxis(8 * texture((2000, 2000), 4).astype(np.uint16), 2, 0)
    bands = ground.reshape(4, 500, 4, 500, 4).mean(axis=(2, 4)).astype(np.uint16)
    pan = scene(bench.scratch / "pan.tif", np.tile(ground.mean(axis=0).astype(np.uint16), (1, 5, 5)), 1)
    bands, output = scene(bench.scratch / "bands.tif", np.tile(bands, (1, 5, 5)), 4), bench.scratch / "out.tif"
    ours, theirs = processes(
        [FUSELET, "pansharpen", pan, bands, "-o", output, "--overwrite"],
        [program("gdal_pansharpen.py"), "-threads", 2, pan, bands, output],
    )
    yield f"{ours[0]:.2f} s, {ours[1]:.0f} MB; GDAL {theirs[0]:.2f} s, {theirs[1]:.0f} MB; {theirs[0] / ours[0]:.1f}×"
