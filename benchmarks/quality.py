"""Picture quality at default settings, as means over each set's scenes."""

import subprocess

import cv2
import numpy as np
from bench import check, load, noisy, program, save

import fuselet
from fuselet import metrics


def means(bench, sets, method, metric=metrics.qabf):
    scores = (np.mean([metric(scene, method(scene)) for scene in bench.scenes(name)]) for name in sets.split())
    return ", ".join(f"{name} {score:.4f}" for name, score in zip(sets.split(), scores, strict=True))


@check
def papers(bench):
    """Q^AB/F of the papers' rules, and of the two joined"""
    for rule in ("bp", "max", "cauchy", "cauchy-bp"):
        yield f"{rule}: " + means(
            bench, "lytro mffw greyfocus vifb", lambda scene, rule=rule: fuselet.fuse(scene, rule)
        )


@check
def infrared(bench):
    """Q^AB/F of fuse, infrared with visible"""
    yield means(bench, "vifb tno42", fuselet.fuse)


@check
def focus_pairs(bench):
    """Q^AB/F of fuse, focus pairs"""
    yield means(bench, "lytro", fuselet.fuse)


@check
def thermal(bench):
    """Q^AB/F of the thermal preset"""
    yield means(bench, "vifb tno42", lambda scene: fuselet.fuse(scene, preset="thermal"))


@check
def stacked_pairs(bench):
    """Q^AB/F of stack --no-align"""
    yield means(bench, "lytro mffw greyfocus", lambda scene: fuselet.stack(scene, align=False))


@check
def exposure(bench):
    """MEF-SSIM of the exposure preset"""

    def enfuse(frames):
        paths = [save(bench.scratch / f"bracket{index}.tif", frame) for index, frame in enumerate(frames)]
        subprocess.run(
            [program("enfuse"), "-o", bench.scratch / "enfused.tif", *paths], check=True, capture_output=True
        )
        return load(bench.scratch / "enfused.tif")

    methods = {
        "fuselet": lambda frames: fuselet.fuse(frames, preset="exposure"),
        "MergeMertens": lambda frames: np.rint(255 * cv2.createMergeMertens().process(frames).clip(0, 1)).astype(
            np.uint8
        ),
        "enfuse": enfuse,
    }
    for name, method in methods.items():
        yield f"{name}: " + means(bench, "exposure", method, metrics.mef_ssim)


@check
def pansharpening(bench):
    """pansharpen on Landsat with both inputs halved, against the real bands, 8 px of border left out"""
    import rasterio
    from rasterio.vrt import WarpedVRT

    folder, halved = bench.folder("remote/landsat"), [bench.scratch / name for name in ("a.tif", "b.tif")]
    for path in halved:
        with rasterio.open(folder / path.name) as source:
            height, width = source.height // 2, source.width // 2
            pixels = source.read()[:, : 2 * height, : 2 * width].reshape(-1, height, 2, width, 2).mean(axis=(2, 4))
            grid = {"height": height, "width": width, "transform": source.transform * source.transform.scale(2)}
            with rasterio.open(path, "w", **source.profile | grid) as target:
                target.write(np.rint(pixels).astype(source.dtypes[0]))

    def errors(path):
        with rasterio.open(folder / "b.tif") as real, rasterio.open(path) as result:
            grid = {"transform": real.transform, "width": real.width, "height": real.height}
            moved = WarpedVRT(result, resampling=rasterio.enums.Resampling.cubic, **grid)
            truth, found = (own.read()[:, 8:-8, 8:-8].astype(float) for own in (real, moved))
        ergas = 50 * np.sqrt(np.mean(np.square(found - truth).mean(axis=(1, 2)) / truth.mean(axis=(1, 2)) ** 2))
        cosines = (found * truth).sum(axis=0) / np.linalg.norm(found, axis=0) / np.linalg.norm(truth, axis=0)
        return f"ERGAS {ergas:.3f}, SAM {np.degrees(np.arccos(cosines.clip(-1, 1))).mean():.3f}°"

    yield f"fuselet: {errors(fuselet.files.pansharpen(*halved, bench.scratch / 'sharp.tif', overwrite=True))}"
    yield f"bicubic: {errors(halved[1])}"
    subprocess.run([program("gdal_pansharpen.py"), "-q", *halved, bench.scratch / "gdal.tif"], check=True)
    yield f"gdal_pansharpen.py: {errors(bench.scratch / 'gdal.tif')}"


@check
def flicker(bench):
    """Video of a still scene with fresh noise of σ = 2, in grey"""
    pair = [load(min((bench.folder("video/nato_camp") / name).iterdir())) for name in ("ir", "vis")]
    frames = [[noisy(image, 2, 2 * time + k) for k, image in enumerate(pair)] for time in range(40)]
    steady, separate = (np.array(list(map(method, frames)), float) for method in (fuselet.Stream(), fuselet.fuse))
    for name, results in (("steadied", steady), ("frame by frame", separate)):
        yield f"deviation over time, {name}: {results.std(axis=0, ddof=1).mean():.2f}"
    place = np.s_[100:150, 120:145]
    for infrared, visible in frames[30:39]:
        infrared[place], visible[place] = 250, 20
    trail = np.abs(list(map(fuselet.Stream(), frames))[39] - steady[39])[place].mean()
    yield f"a frame after an object has left: {trail:.2f} levels"


@check
def noise(bench):
    """How much closer than max fuse stays to its clean result, with σ = 10 added to each source in turn"""
    for name in ("lytro", "vifb"):
        gains = [
            np.subtract(
                *(metrics.psnr(fuselet.fuse(pair, rule), fuselet.fuse(spoiled, rule)) for rule in ("joint", "max"))
            )
            for pair in bench.scenes(name)
            for spoiled in ([noisy(pair[0], 10, 0), pair[1]], [pair[0], noisy(pair[1], 10, 0)])
        ]
        yield f"{name}: {np.mean(gains):.1f} dB"


@check
def ringing(bench):
    """Pixels of the clock pair, greyfocus/01, that lie more than 4 levels outside the sources' range there"""
    pair = bench.scenes("greyfocus")[0]
    for rule in ("max", "bp", "joint"):
        fused = fuselet.fuse(pair, rule).astype(int)
        yield f"{rule}: {100 * np.mean(np.maximum(fused - np.maximum(*pair), np.minimum(*pair) - fused) > 4):.2f} %"
