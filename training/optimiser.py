"""SOAP (Vyas et al. 2024): Adam in the eigenbases of each matrix's gradients, which is cheap for layers so small."""

import numpy as np
import torch

MOMENTUM, MEMORY, REFRESH = 0.95, 0.99, 10


class Soap:
    def __init__(self, weights):
        self.weights, self.steps = weights, 0
        self.mean = self.power = self.rows = self.columns = 0

    def step(self, rate):
        gradient, self.weights.grad = self.weights.grad.double().numpy(), None
        self.mean = MOMENTUM * self.mean + (1 - MOMENTUM) * gradient
        self.rows = MEMORY * self.rows + gradient @ gradient.T
        self.columns = MEMORY * self.columns + gradient.T @ gradient
        if self.steps % REFRESH == 0:
            self.bases = [np.linalg.eigh(own)[1] for own in (self.rows, self.columns)]
        (left, right), self.steps = self.bases, self.steps + 1
        self.power = MEMORY * self.power + (1 - MEMORY) * (left.T @ gradient @ right) ** 2
        scaled = left.T @ self.mean @ right / (np.sqrt(self.power / (1 - MEMORY**self.steps)) + 1e-8)
        self.weights.data -= torch.from_numpy(rate * left @ scaled @ right.T).float()
