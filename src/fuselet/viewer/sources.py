"""A job's sources from the layers that are open, and where its result then lies among them."""

from dataclasses import dataclass, replace
from typing import Any

import napari
import numpy as np

import fuselet

OURS = "fuselet"  # marks our layers, in their metadata


@dataclass(frozen=True)
class Axes:
    """Of frames, rows and columns."""

    scale: tuple[float, ...] = (1, 1, 1)
    translate: tuple[float, ...] = (0, 0, 0)
    units: tuple[Any, ...] = ("pixel",) * 3
    turn: Any = None
    """3×3, if the rows and columns are then turned or mirrored."""

    @classmethod
    def of_layer(cls, layer: Any) -> "Axes":
        origin = np.array(layer.data_to_world(np.zeros(layer.ndim)))
        ways = np.transpose([layer.data_to_world(own) - origin for own in np.eye(layer.ndim)])
        scale, turn = np.linalg.norm(ways, axis=0), np.eye(3)
        turn[:2, :2] = (ways / scale)[-2:, -2:]
        turn[:2, 2] = origin[-2:] - turn[:2, :2] @ origin[-2:]
        units = (layer.units[0], *layer.units)[-3:]
        return cls((1, *scale)[-3:], (0, *origin)[-3:], units, None if np.allclose(turn, np.eye(3)) else turn)

    @classmethod
    def of_image(cls, image: "fuselet.Image") -> "Axes":
        size, step = image.geometry.pixel_size, image.geometry.z_step
        return cls((step or 1, size[1], size[0]), units=("µm",) * 3) if size and not image.geometry.size_unit else cls()

    def from_corner(self, corner: tuple[int, int]) -> "Axes":
        return replace(self, translate=tuple(np.add(self.translate, np.multiply((0, *corner), self.scale))))

    def placing(self, count: int, factor: int = 1) -> dict[str, Any]:
        """The keywords of a layer with so many axes, whose pixels are `factor` times as wide."""
        scale = np.multiply(self.scale, (1, factor, factor))
        translate = self.translate + (scale - self.scale) / 2
        return {
            "scale": scale[-count:],
            "translate": translate[-count:],
            "units": self.units[-count:],
            "affine": self.turn,
            "metadata": {OURS: True},
        }


def image_layers(viewer: Any) -> list[Any]:
    """The selected ones that are not ours, from the bottom up; or if there are none, all."""
    layers = [own for own in viewer.layers if isinstance(own, napari.layers.Image) and OURS not in own.metadata]
    return [own for own in layers if own in viewer.layers.selection] or layers


def pictures_of(viewer: Any, layers: list[Any], job: str) -> list[Any]:
    """Lazy, if the layers are. A stack takes the axis before the rows whole, and other axes where their sliders are."""
    if not layers:
        raise fuselet.InputError("there is nothing to work on; drop pictures or a folder here, or open a layer")
    is_deep = job == "stack" and all(layer.ndim > 2 for layer in layers)
    arrays = []
    for layer in layers:
        data = layer.data[0] if layer.multiscale else layer.data
        steps = np.rint(layer.world_to_data(viewer.dims.point)).astype(int)[: layer.ndim - 2 - is_deep]
        arrays.append(data[tuple(np.clip(steps, 0, np.subtract(data.shape[: len(steps)], 1)).astype(int).tolist())])
    if is_deep and len(layers) > 1 and (any(own.rgb for own in layers) or len({own.shape for own in arrays}) > 1):
        raise fuselet.InputError("select one stack, or the grey channels of one")
    return arrays


def images_of(arrays: list[Any], layers: list[Any], job: str) -> list["fuselet.Image"]:
    """With the layers' names, and their scale for the saved file. Several stacks are the channels of one."""
    if job == "stack" and all(layer.ndim > 2 for layer in layers):
        frames = np.asarray(arrays[0]) if len(arrays) == 1 else np.stack(arrays, axis=-1)
        images = [_image(own, layers[0], f"{layers[0].name} (frame {k})") for k, own in enumerate(frames, 1)]
        channels = {"count": len(layers), "Channel": list(map(_channel, layers))}
        return [image.with_meaning(channels=channels) for image in images] if layers[1:] else images
    if job == "pansharpen" and len(arrays) > 2:
        if len({own.shape[:2] for own in arrays[1:]}) > 1:
            raise fuselet.InputError("the bands differ in size; select the panchromatic layer and bands of one size")
        arrays, layers = [arrays[0], np.dstack(arrays[1:])], layers[:2]
    return [_image(np.asarray(own), layer, layer.name) for own, layer in zip(arrays, layers, strict=True)]


def _channel(layer: Any) -> dict[str, Any]:
    """As OME describes one."""
    colour = np.rint(255 * layer.colormap.colors[-1]).astype(np.uint8)
    return {"Name": layer.name, "Color": int.from_bytes(colour.tobytes(), signed=True)}


def _image(pixels: Any, layer: Any, name: str) -> "fuselet.Image":
    mask, axes = None, Axes.of_layer(layer)
    if layer.rgb and pixels.shape[2] == 4:
        pixels, mask = pixels[..., :3], pixels[..., 3]
    lengths = [
        own * unit for own, unit in zip(axes.scale, layer.units[:1] * 3 if layer.ndim < 3 else axes.units, strict=True)
    ]
    step, height, width = (abs(own.m_as("µm")) if own.check("[length]") else None for own in lengths)
    geometry = (
        fuselet.Geometry(pixel_size=(width, height), z_step=step if layer.ndim > 2 else None)
        if width and height
        else fuselet.Geometry()
    )
    tags = fuselet.Tags(stack_format="ome" if geometry.pixel_size else "")
    return fuselet.Image(pixels, mask, fuselet.Meaning(rgb=layer.rgb, has_alpha=mask is not None), geometry, tags, name)
