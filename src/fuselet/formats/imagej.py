"""What ImageJ's header says of sizes, values and colours, and saying it again."""

import re
import zlib
from typing import Any

import numpy as np

from fuselet.errors import InputError
from fuselet.formats.measures import interval, micrometres, number
from fuselet.image import Geometry, Image

STRAIGHT_LINE, NO_FUNCTION = 0, 20  # values of cf
CENTIMETRE = 3  # a ResolutionUnit
MOST_COEFFICIENTS = 10


def geometry_of(header: dict[str, Any], page: Any) -> Geometry:
    unit = _unescaped(header.get("unit", "cm" if page.resolutionunit == CENTIMETRE else ""))
    y_unit, z_unit, time_unit = (_unescaped(header.get(f"{axis}unit", "s" if axis == "t" else unit)) for axis in "yzt")
    width, height = (1 / own if own else 0 for own in map(number, page.resolution))
    across, down = micrometres(width, unit), micrometres(height, y_unit)
    origin = (number(header.get("xorigin")), number(header.get("yorigin")))
    is_other = not across and unit and unit == y_unit and width and height
    return Geometry(
        pixel_size=(across, down) if across and down else (width, height) if is_other else None,
        size_unit=unit if is_other else "",
        origin=origin if any(origin) else None,
        z_step=micrometres(header.get("spacing", "zunit" in header), z_unit),  # ImageJ leaves out a spacing of 1
        interval=interval(header.get("finterval"), time_unit),
        fps=number(header.get("fps")) or None,
    )


def values_of(header: dict[str, Any]) -> tuple[dict[str, Any], tuple[float, float]]:
    """What is kept of the channels, and the scale and offset of their values."""
    kept: dict[str, Any] = {"mode": header["mode"]} if header.get("mode") in ("composite", "color", "grayscale") else {}
    if "LUTs" in header:
        kept["LUTs"] = tuple(table.tobytes() for table in np.reshape(header["LUTs"], (-1, 768)))
    if ranges := header.get("Ranges") or [header[end] for end in ("min", "max") if end in header]:
        kept["Ranges"] = tuple(map(number, ranges))
    coefficients = {key: number(header[key]) for k in range(MOST_COEFFICIENTS) if (key := f"c{k}") in header}
    function = int(number(header.get("cf", NO_FUNCTION)))
    calibration: dict[str, Any] = {} if function == NO_FUNCTION else {"cf": function, **coefficients}
    line = 1.0, 0.0
    if function == STRAIGHT_LINE:
        line = coefficients.get("c1") or 1.0, coefficients.get("c0", 0.0)
    elif calibration:  # a curve has no offset, so its checksum keeps it from being mixed with another
        line = 1.0, float(zlib.crc32(repr(calibration).encode()))
    calibration |= {"vunit": _unescaped(header["vunit"])} if "vunit" in header else {}
    calibration |= {"zeroclip": True} if header.get("zeroclip") else {}
    return kept | ({"calibration": calibration} if calibration else {}), line


def header_for(
    image: Image, kept: dict[str, Any], gain: float, times: int
) -> tuple[dict[str, Any], tuple[float, float]]:
    """For values that are `gain` times the source's. Also the scale and offset to apply to them before writing."""
    geometry, header, line = image.geometry, dict(kept.get("calibration", {})), (1.0, 0.0)
    if gain != 1 and "cf" in header:
        if header["cf"] != STRAIGHT_LINE:
            raise InputError(
                f"{image.tags.path} is calibrated by a curve, which fits only its own bit depth; keep that"
            )
        header["c1"] = (header.get("c1") or 1.0) / gain
        if image.dtype.kind == "f":  # ImageJ takes floats as they are, and so calibrates what it converts to them
            line = header["c1"], header.get("c0", 0.0)
            header |= {"c0": 0.0, "c1": 1.0}
    elif gain != 1:
        header.pop("vunit", None)
    if ranges := tuple(end * gain * line[0] + line[1] for end in kept.get("Ranges", ())):
        header |= dict(zip(("min", "max"), ranges, strict=False)) | ({"Ranges": ranges} if ranges[2:] else {})
    if len(tables := kept.get("LUTs", ())) == image.channels:
        header["LUTs"] = [np.frombuffer(table, np.uint8).reshape(3, 256) for table in tables]
    if "mode" in kept:
        header["mode"] = kept["mode"]
    if names := [channel["Name"] for channel in kept.get("Channel", ()) if "Name" in channel]:
        header["Labels"] = names * times
    if geometry.pixel_size:
        header["unit"] = scale_of(geometry)[0]
    if geometry.z_step:
        header |= {"spacing": geometry.z_step} | ({} if header.get("unit") == "um" else {"zunit": "um"})
    if geometry.origin:
        header["xorigin"], header["yorigin"] = geometry.origin
    if geometry.interval:
        header["finterval"], unit = geometry.interval
        header |= {} if unit == "s" else {"tunit": unit}
    if geometry.fps:
        header["fps"] = geometry.fps
    return {key: _escaped(value) if isinstance(value, str) else value for key, value in header.items()}, line


def scale_of(geometry: Geometry) -> tuple[str, list[float]]:
    """A unit, and the pixels in it across and down. That is µm, unless TIFF's fractions would be too coarse."""
    size = geometry.pixel_size or (1, 1)
    unit = geometry.size_unit or ("nm" if min(size) < 1e-6 else "m" if max(size) > 1e5 else "um")
    return unit, [(micrometres(1, unit) or 1) / own for own in size]


def _unescaped(text: Any) -> str:
    return re.sub(r"\\u([0-9a-fA-F]{4})", lambda found: chr(int(found[1], 16)), str(text))


def _escaped(text: str) -> str:
    """The header is lines of ASCII."""
    return re.sub(r"[^ -\[\]-~]", lambda found: f"\\u{min(ord(found[0]), 0xFFFD):04X}", text)
