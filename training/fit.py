"""Fit the network of `stack` to generated scenes, and write it into the package. This needs PyTorch.

python training/fit.py
"""

import json
from importlib.resources import files

import cv2
import numpy as np
import torch
from optimiser import Soap
from rich.progress import track
from stacks import random_stack
from torch.nn import functional
from twin import Analysis, Stack, evidence, luminance_of, untrained

from fuselet.image.filters import blurred

SCENES, STEPS, RATE, WARMING = 2000, 16_000, 6e-3, 150
LOCAL, BLOTCHES, LOST, HIDDEN, MIXED, CAUTION = 1, 0.7, 10, 0.12, 0.25, 0.05  # beside the log of the squared error
LEVEL = 1 / 255
# The level of the cells, and those that are contested, from small pictures to long stacks of large ones.
LAYOUTS = {(2, (1, 2, 3)): 0.76, (3, (1, 2, 3)): 0.08, (3, (2, 3)): 0.12, (4, (2, 3)): 0.04}


class Blur(torch.autograd.Function):
    @staticmethod
    def forward(context, maps, sigma):
        context.sigma = sigma
        return torch.from_numpy(blurred(maps.detach().contiguous().numpy(), sigma))

    @staticmethod
    def backward(context, gradient):
        return Blur.apply(gradient, context.sigma), None


def blotches(error, truth):
    """The mean square of the middle scales' error where the truth is smooth, and so shows it."""
    slopes = cv2.dilate(np.hypot(*np.gradient(blurred(truth.numpy(), 1))), np.ones((7, 7)))
    smooth = torch.from_numpy(1 / (1 + (slopes / (1.5 * LEVEL)) ** 4))
    return (smooth * (Blur.apply(error, 1.5) - Blur.apply(error, 16)) ** 2).sum() / (smooth.sum() + 500)


def lost_and_hidden(picture, truth, stack):
    """How far the result falls short of what is plainly sharp in some frame, since squared error alone would hedge;
    and its squared error where that sharp thing lies behind another, which a wide aperture sees round."""

    def sizes_in(own):
        return (Blur.apply(Analysis.apply(luminance_of(own))[1].square().sum(-1), 0.7) + 1e-10).sqrt()

    sizes = torch.from_numpy(np.sqrt(blurred(np.square(np.abs(stack.bands[2])), 0.7)))
    best, least, wanted = sizes.amax(0), sizes.amin(0), sizes_in(truth)
    sharp = best > 2 * least + 4 * least.median() + 2 * LEVEL
    shown, hidden = sharp & (wanted > best / 2), (sharp & (wanted < best / 3)).float().mean(0)
    errors = functional.avg_pool2d((picture - truth).square().mean(0, True), 4)[0]
    lost = (shown * (0.8 - sizes_in(picture) / (best + 1e-6)).relu()).sum() / (shown.sum() + 500)
    return lost, (hidden * errors).sum() / (hidden.sum() + 20)


def piece_of(frames, truth, rng):
    grid, levels = list(LAYOUTS)[rng.choice(len(LAYOUTS), p=list(LAYOUTS.values()))]
    grid = min(grid, 3) if len(frames) > 10 else grid
    side = 256 if grid > 2 and len(frames) < 11 else 192 if grid == 2 and len(frames) < 15 else 128
    place = (..., *(slice(at, at + side) for at in rng.integers(0, len(truth) - side + 1, 2)), slice(None))
    order = rng.permutation(len(frames)) if rng.random() < 0.08 else slice(None)
    frames, truth = (torch.from_numpy(own[place]).float() for own in (frames, truth))
    return Stack(frames.numpy()[order], grid, levels), truth.permute(2, 0, 1).contiguous()


def loss(weights, stack, truth):
    found = evidence(weights, stack.cues)
    picture, mixed = (own.clamp(0, 1) for own in stack.blended(found))
    error, (lost, hidden) = picture - truth, lost_and_hidden(picture, truth, stack)
    return (
        (error.square().mean() + (0.5 * LEVEL) ** 2).log()
        # To be quite right in some places is better than to be half right in all.
        + LOCAL * (functional.avg_pool2d(error.square().mean(0, True), 8) + LEVEL**2).log().mean()
        + BLOTCHES * (blotches(error.mean(0), truth.mean(0)) + (0.3 * LEVEL) ** 2).log()
        + LOST * lost
        + HIDDEN * (hidden + (2 * LEVEL) ** 2).log()
        # The mix should be a good picture by itself, since the depth map and belief propagation rest on it.
        + MIXED * ((mixed - truth).square().mean() + (0.5 * LEVEL) ** 2).log()
        # Real scenes differ from these, so the priors should not overrule a subband's own power without need.
        + CAUTION * (found[0][:, 1].var(0) + 1).sqrt().mean()
    )


def fitted(scenes):
    torch.manual_seed(0)
    rng, weights = np.random.default_rng(0), untrained()
    optimisers = [Soap(own) for own in weights.values()]
    for step in track(range(STEPS), "fitting"):
        loss(weights, *piece_of(*scenes[rng.integers(len(scenes))], rng)).backward()
        torch.nn.utils.clip_grad_norm_(weights.values(), 1)
        for optimiser in optimisers:
            optimiser.step(RATE * min((step + 1) / WARMING, 1 - step / STEPS))
    return weights


def as_json(weights):
    lines = [
        f'"{name}": {json.dumps(own.detach().double().numpy().round(4).tolist())}' for name, own in weights.items()
    ]
    return "{\n" + ",\n".join(lines).replace("], [", "],\n [") + "\n}\n"


if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    scenes = [[own.astype(np.float16) for own in random_stack(seed)] for seed in track(range(SCENES), "rendering")]
    files("fuselet.fusion.methods.focus").joinpath("network.json").write_text(as_json(fitted(scenes)))
