"""The network and the blend of `stack` once more, in PyTorch, so that gradients pass through them."""

import numpy as np
import torch
from torch.nn import functional

from fuselet.dtcwt.banks import bank
from fuselet.dtcwt.level import analyse_into, image_of
from fuselet.engine.contest import SQUARINGS
from fuselet.engine.layout import Layout
from fuselet.fusion.methods.focus.cues import CUES, Cues
from fuselet.fusion.methods.focus.method import FLOOR, Focus
from fuselet.fusion.methods.focus.network import HEADS, STEPS
from fuselet.image import Image, Patch, Units, Window
from fuselet.image.filters import smoothed
from fuselet.image.samples import RGB
from fuselet.runtime.threads import Workers
from fuselet.stacking.cells import measured, to_planes
from fuselet.stacking.coarse import bands_of

CHANNELS = 12
FILTERS = Focus().filters
LUMINANCE = np.float32(RGB)
BINOMIAL = torch.outer(*[torch.tensor([0.25, 0.5, 0.25])] * 2).expand(CHANNELS, 1, 3, 3)


def untrained():
    shapes = {"first": (CHANNELS, CUES), "last": (CHANNELS, 2 * CHANNELS), "head0": (HEADS, CHANNELS)}
    for step in range(STEPS):
        shapes |= dict.fromkeys((f"down{step + 1}", f"up{step}"), (CHANNELS, 3 * CHANNELS))
        shapes[f"head{step + 1}"] = 1, CHANNELS
    return {
        name: (torch.randn(outputs, inputs + 1) * 0.7 / inputs**0.5).requires_grad_()
        for name, (outputs, inputs) in shapes.items()
    }


def enlarged(maps, factor=2):
    return functional.interpolate(maps, scale_factor=factor, mode="bilinear") if factor > 1 else maps


def evidence(weights, cues):
    """Finest first, each (frames, heads, h, w)."""

    def layer(name, *inputs):
        own, found, start = weights[name], weights[name][:, -1], 0
        for maps in inputs:
            found = found + maps.permute(0, 2, 3, 1) @ own[:, start : (start := start + maps.shape[1])].T
        found = found.permute(0, 3, 1, 2)
        return found.contiguous() if name.startswith("head") else found.relu() + (inputs[0] if inputs[1:] else 0)

    def blurred(maps):
        return functional.conv2d(functional.pad(maps, (1, 1, 1, 1), "replicate"), BINOMIAL, groups=CHANNELS)

    def best(maps):
        return maps.max(0, keepdim=True).values

    states, found = [layer("first", cues)], []
    for step in range(1, STEPS + 1):
        own = functional.avg_pool2d(states[-1], 2)
        states.append(layer(f"down{step}", own, blurred(own), best(own)))
    own = states.pop()
    for step in range(STEPS, 0, -1):
        found.insert(0, layer(f"head{step}", own))
        own = layer(f"up{step - 1}", enlarged(own), states.pop(), enlarged(best(own)))
    return [layer("head0", layer("last", own, blurred(own))), *found]


class Stack:
    """All that the blend needs of (frames, h, w, 3) pixels and that does not depend on the weights."""

    def __init__(self, frames, grid, levels):
        layout = Layout(frames.shape[1:3], grid + 2, FILTERS)
        with Workers(1) as workers:
            sources = [Image(frame).with_meaning(units=Units(0, 1), luminance=RGB) for frame in frames]
            activities, colours = map(
                np.array, zip(*(measured(own, layout, grid, workers) for own in sources), strict=True)
            )
        cues = Cues(activities, to_planes(colours.copy()))
        self.cues = torch.from_numpy(np.array([cues.of(k, Window.whole(cues.shape)) for k in range(len(frames))])).to(
            memory_format=torch.channels_last
        )
        self.grid, self.levels, self.colours = grid, levels, colours
        self.pixels = torch.from_numpy(np.ascontiguousarray(np.moveaxis(frames, 3, 1)))
        self.bands, self.strengths = dict(enumerate(analysed(frames @ LUMINANCE), 1)), {}
        for level in levels:
            power = np.square(self.bands[level].real) + np.square(self.bands[level].imag)
            strength = smoothed(power.reshape(-1, power.shape[-1])).reshape(power.shape) + FLOOR * cues.noise**2
            strength /= strength.max(axis=0)
            for _ in range(SQUARINGS[level]):
                strength *= strength
            self.strengths[level] = torch.from_numpy(strength)

    def blended(self, evidence):
        """The result, and the mixed pixels before they were corrected."""
        mix, priors, *scales = (own.softmax(0) for own in (*evidence[0].split(1, 1), *evidence[1:]))
        picture = (enlarged(mix, 1 << self.grid) * self.pixels).sum(0)
        own, changes = Analysis.apply(luminance_of(picture)), []
        for level in SQUARINGS:
            if level not in self.levels:
                changes.append(torch.zeros_like(own[level - 1]))
                continue
            prior = functional.avg_pool2d(priors, 2) if level > self.grid else enlarged(priors, 1 << self.grid - level)
            weights, bands = (prior + 1e-10) * self.strengths[level], torch.from_numpy(self.bands[level])
            weights = weights / weights.sum(0)
            means = torch.stack([(weights * bands.real).sum(0), (weights * bands.imag).sum(0)], -1)
            changes.append(means - own[level - 1])
        mixed, coarse = (mix * torch.from_numpy(self.colours)).sum(0, keepdim=True), None
        bands = [torch.from_numpy(own) for own in bands_of(self.colours - mixed.detach().numpy(), len(scales))]
        for weights, band in zip(scales[::-1], bands[::-1], strict=True):
            coarse = (weights * band).sum(0, keepdim=True) + (0 if coarse is None else enlarged(coarse))
        coarse = coarse + mixed.detach() - mixed
        return picture + Synthesis.apply(*changes) + enlarged(coarse, 1 << self.grid)[0], picture


def luminance_of(picture):
    return torch.tensordot(torch.from_numpy(LUMINANCE), picture, 1)


def analysed(planes):
    """The subbands of each level that takes part."""
    found = []
    for level in SQUARINGS:
        own = bank(FILTERS, level)
        cells = Window.whole(planes.shape).coarser(own.step)
        lowpass, bands = (
            Patch.blank(len(planes), cells.finer(2)),
            np.empty((len(planes), 6, *cells.shape), np.complex64),
        )
        analyse_into(own, Patch(np.ascontiguousarray(planes)), cells, lowpass.values, Patch(bands))
        planes = lowpass.values
        found.append(bands)
    return found


def _analyse(picture):
    return tuple(torch.view_as_real(torch.from_numpy(own[0])) for own in analysed(picture.detach().numpy()[None]))


def _synthesise(*parts):
    picture = Patch(np.zeros((1, *(2 * side for side in parts[-1].shape[1:3])), np.float32))
    for level in reversed(SQUARINGS):
        bands = torch.view_as_complex(parts[level - 1].detach().contiguous()).numpy()[None]
        picture = image_of(bank(FILTERS, level), picture, bands, *[Window.whole(bands.shape)] * 2)
    return torch.from_numpy(picture.values[0])


class Analysis(torch.autograd.Function):
    """The transform is nearly a tight frame, so each direction serves as the other's adjoint."""

    forward = staticmethod(lambda _, picture: _analyse(picture))
    backward = staticmethod(lambda _, *parts: _synthesise(*parts))


class Synthesis(torch.autograd.Function):
    forward = staticmethod(lambda _, *parts: _synthesise(*parts))
    backward = staticmethod(lambda _, picture: _analyse(picture))
