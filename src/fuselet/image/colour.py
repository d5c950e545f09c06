"""Colour descriptions as ICC profiles, and conversion between those by Little CMS."""

import struct
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from fuselet.image.cicp import GAMMAS, HLG, PQ, PRIMARIES, SRGB, code_points, light_of
from fuselet.image.meaning import Meaning
from fuselet.image.samples import as_type, full_scale
from fuselet.image.windows import strips
from fuselet.runtime.types import Array

SPACES = {1: "gray", 3: "rgb", 4: "cmyk"}
STRIP = 1 << 20  # pixels
DATE = struct.pack(">6H", 2025, 1, 1, 0, 0, 0)  # of our profiles, fixed so that outputs repeat


def is_hdr(meaning: Meaning) -> bool:
    return meaning.cicp is not None and meaning.cicp[1] in (PQ, HLG)


def described(profile: bytes, cicp: tuple[int, int] | None = None) -> Meaning:
    """From what a file says. A profile can hold code points too."""
    own = _tags(profile).get(b"cicp", b"")[8:10]
    cicp = cicp or ((own[0], own[1]) if len(own) == 2 else None)
    return Meaning(profile=profile, cicp=cicp and code_points(cicp))


def profile_of(meaning: Meaning, channels: int) -> bytes:
    """Its own, or one that says what its code points do. There is none for plain sRGB."""
    cicp = code_points(meaning.cicp or SRGB)
    if meaning.profile or cicp == SRGB or channels not in (1, 3):
        return meaning.profile
    return _profile(channels, PRIMARIES[cicp[0]], cicp[1], GAMMAS.get(cicp[1]), cicp)


def custom_profile(channels: int, primaries: Sequence[float], gamma: float | None) -> bytes:
    """None if both are missing or near sRGB's, as many programs write them when they mean just that."""
    is_given = channels == 3 and len(primaries) == 8 and all(primaries[1::2])
    points = tuple(primaries) if is_given and not np.allclose(primaries, PRIMARIES[1], atol=0.002) else PRIMARIES[1]
    if points == PRIMARIES[1] and abs((gamma or 2.2) - 2.2) < 0.05:
        return b""
    return _profile(channels, points, SRGB[1], gamma)


def adobe_rgb() -> bytes:
    made = _cms().cms_profile("adobergb")
    return made[:24] + DATE + made[36:]


def converted(pixels: Array, source: bytes, target: bytes, dtype: Any = None, in_place: bool = False) -> Array:
    """From one profile to another. No profile is sRGB, and inks become RGB."""
    cms, channels, dtype = _cms(), pixels.shape[2], np.dtype(dtype or pixels.dtype)
    shape = (*pixels.shape[:2], min(channels, 3))
    is_reused = in_place and pixels.flags.writeable and (pixels.shape, pixels.dtype) == (shape, dtype)
    out = pixels if is_reused else np.empty(shape, dtype)
    # Its short cuts are coarse near black and near the gamut's edge. Inks come from a table in any case.
    flags = cms.CMS.FLAGS.BLACKPOINTCOMPENSATION if channels == 4 else 0
    flags |= 0 if channels == 4 and dtype == np.uint8 else cms.CMS.FLAGS.NOOPTIMIZE
    options = {"colorspace": SPACES[channels], "outcolorspace": SPACES[shape[2]], "outdtype": dtype.name}
    options |= {"intent": cms.CMS.INTENT.RELATIVE_COLORIMETRIC}
    profiles = source or _srgb(channels), target or _srgb(shape[2])
    for strip in strips(pixels.shape[:2], STRIP):
        part = np.ascontiguousarray(pixels[strip.slices])
        part = cms.cms_transform(part[..., 0] if channels == 1 else part, *profiles, flags=flags, **options)
        out[strip.slices] = np.atleast_3d(part)
    return out


def from_inks(inks: Array, profile: bytes) -> Array:
    """CMYK as sRGB. Without a profile, inks are taken as perfect filters."""
    if profile[16:20] == b"CMYK" and inks.dtype.name in ("uint8", "uint16"):
        return converted(inks, profile, b"")
    out, full = np.empty((*inks.shape[:2], 3), inks.dtype), np.float32(full_scale(inks.dtype))
    for strip in strips(inks.shape[:2], STRIP):
        left = full - inks[strip.slices]
        out[strip.slices] = as_type(left[..., :3] * left[..., 3:] / full, inks.dtype)
    return out


def _cms() -> Any:
    import imagecodecs

    return imagecodecs


def _srgb(channels: int) -> bytes:
    return _cms().cms_profile("srgb") if channels == 3 else _profile(1, PRIMARIES[1], SRGB[1], None)


@cache
def _profile(
    channels: int, points: tuple[float, ...], transfer: int, gamma: float | None, cicp: tuple[int, int] | None = None
) -> bytes:
    light = light_of(np.linspace(0, 1, 1024), transfer)
    curve = {"gamma": gamma} if gamma else {"transferfunction": np.rint(65535 * light).astype(np.uint16)}
    made = _cms().cms_profile(SPACES[channels], whitepoint=points[:2], primaries=points[2:], **curve)
    tags = _tags(made) | ({b"cicp": b"cicp" + bytes([0, 0, 0, 0, *cicp, 0, 1])} if cicp else {})
    table, data, start = b"", b"", 132 + 12 * len(tags)
    for name, value in tags.items():
        table += struct.pack(">4sII", name, start + len(data), len(value))
        data += value + bytes(-len(value) % 4)
    return (start + len(data)).to_bytes(4) + made[4:24] + DATE + made[36:128] + len(tags).to_bytes(4) + table + data


def _tags(profile: bytes) -> dict[bytes, bytes]:
    count = min(int.from_bytes(profile[128:132]), max(len(profile) - 132, 0) // 12, 100)
    listed = struct.iter_unpack(">4sII", profile[132 : 132 + 12 * count])
    return {name: profile[start : start + size] for name, start, size in listed}
