"""What a file's name says of its slice, channel, time point and stage position."""

import re
from pathlib import Path
from typing import NamedTuple

DYES = (
    "dapi|hoechst|[ecgyr]{1,2}fp|fitc|tritc|cy[2357]|m?cherry|tdtomato|dsred|te?x(?:as)? ?red|rhodamine|(?:alexa|af) ?"
    r"\d{3}|bf|brightfield|dic|phase|trans|red|green|blue|(?:405|488|561|640|647)(?:nm)?"
)
# Acquisition programs' own patterns, which nothing else looks like.
PROGRAMS = (
    r"img_channel(?P<c>\d+)_position(?P<p>\d+)_time(?P<t>\d+)_z(?P<z>\d+)",  # Micro-Manager 2
    r"img_(?P<t>\d{9})_(?P<c>.*)_(?P<z>\d{3,})",  # Micro-Manager 1
    r"(?P<p>r\d+c\d+f\d+)p(?P<z>\d+)(?:rc\d+)?-ch(?P<c>\d+)sk(?P<t>\d+)\w*",  # Opera and Operetta
    r"(?P<c>.*)_(?P<p>[a-p]\d\d?_\d+)_(?P<t>(?:\d+y\d+m)?\d+d_?\d+h\d+m)",  # Incucyte
)
START, NUMBER = "(?<![a-z])", r"[ _-]?(\d+)"
# For each, the likeliest spellings first. Nikon's cameras name their photos like Z6_0001.
TOKENS = {
    "z": (rf"{START}(?:z|zpos|zstep|slice|plane)[ _]?(-?\d+(?:\.\d+)?)(?!\d|_\d{{4}}$)",),
    "c": (rf"{START}(?:channel|chan|ch){NUMBER}", rf"{START}w(\d)(?!\d)[^_]*", rf"{START}c{NUMBER}"),
    "t": (rf"{START}(?:timepoint|time|tp|t){NUMBER}",),
    "p": (rf"{START}(?:position|pos|series|scene|site|field|fld|tile|well|xy){NUMBER}", rf"{START}[smf](\d+)"),
}
DYE = rf"(?<![a-z0-9])({DYES})(?![a-z0-9])"
COUNTER = r"(?:(?<=[a-z]{2})|(?<![a-z0-9]))(\d+)(?=\D*$)"  # the last number, unless it is a well's


class Label(NamedTuple):
    z: str = ""
    c: str = ""
    t: str = ""
    p: str = ""
    rest: str = ""
    """The folder, and what is left of the name."""
    name: str = ""
    """The channel's, if it is more than a number."""
    is_certain: bool = False

    def counted(self) -> "Label":
        """With the last number of the rest as the slice."""
        folder, _, rest = self.rest.rpartition("/")
        z, rest = _take((COUNTER,), rest)
        return self._replace(z=z, rest=f"{folder}/{rest}")


def label_of(path: Path) -> Label:
    rest = re.sub(r"\.ome$", "", path.stem, flags=re.IGNORECASE)
    for pattern in PROGRAMS:
        if found := re.fullmatch(pattern, rest, re.IGNORECASE):
            name = "" if found["c"].isdigit() else found["c"]
            return Label(**found.groupdict(), rest=f"{path.parent}/", name=name, is_certain=True)
    name, parts = _take((DYE,), rest)[0], {}
    for axis, patterns in TOKENS.items():
        parts[axis], rest = _take(patterns, rest)
    rest = re.sub(DYE, "", rest, flags=re.IGNORECASE)
    return Label(parts["z"], parts["c"] or name, parts["t"], parts["p"], f"{path.parent}/{rest}", name)


def _take(patterns: tuple[str, ...], text: str) -> tuple[str, str]:
    """The last match of the first pattern that has one, and the text without it."""
    for pattern in patterns:
        if found := list(re.finditer(pattern, text, re.IGNORECASE)):
            return found[-1][1], f"{text[: found[-1].start()]}_{text[found[-1].end() :]}"
    return "", text
