"""A chest with a small tumour, scanned by CT and by PET on different grids."""

import numpy as np

from fuselet.image.volume import Grid, Volume

# Centre and radii in mm, Hounsfield units, and uptake. Later ones lie on top.
ORGANS = [
    ((0, 0, 0), (165, 112, 900), -100, 0.4),
    ((0, 0, 0), (152, 100, 900), 45, 0.8),
    *[((side * 72, -2, 30), (56, 72, 130), -820, 0.3) for side in (-1, 1)],
    ((18, -32, 0), (52, 44, 50), 50, 2.2),
    ((-55, 0, -95), (80, 72, 55), 60, 2.4),
    ((20, 38, 0), (12, 12, 900), 160, 1.5),
    ((0, 62, 0), (19, 17, 900), 450, 1.2),
    ((0, 86, 0), (5, 12, 900), 700, 1),
    *[((140 * np.cos(turn), 4 + 88 * np.sin(turn), 0), (6, 5, 900), 800, 1) for turn in np.arange(0.3, 6.3, 0.52)],
    ((-84, 18, 0), (10, 9, 10), 30, 14),
]
GRIDS = {
    "CT": ((256, 256, 31), (1.5, 1.5, 5), 2, 12),
    "PT": ((112, 112, 45), (4.5, 4.5, 4), 9, 0.1),
}  # then blur and noise


def scanned(modality: str) -> Volume:
    sizes, spacing, blur, noise = GRIDS[modality]
    affine = np.diag([*spacing, 1.0])
    affine[:3, 3] = -np.multiply(spacing, np.subtract(sizes, 1) / 2)
    places = [own * affine[k, k] + affine[k, 3] for k, own in enumerate(np.indices(sizes[::-1], sparse=True)[::-1])]
    values = np.full(sizes[::-1], -1000 * (modality == "CT"), np.float32)
    for centre, radii, *shown in ORGANS:
        distance = np.sqrt(
            sum(
                np.square(np.float32((own - at) / radius))
                for own, at, radius in zip(places, centre, radii, strict=True)
            )
        )
        values += np.clip(0.5 - (distance - 1) * (min(radii) / blur), 0, 1) * (shown[modality != "CT"] - values)
    grain = noise * np.random.default_rng(5).standard_normal(values.shape, np.float32)
    values += grain if modality == "CT" else grain * np.sqrt(values)
    voxels = np.rint(values).astype(np.int16) if modality == "CT" else values
    return Volume(voxels[..., None], Grid((sizes[1], sizes[0]), affine, np.arange(float(sizes[2]))), modality)
