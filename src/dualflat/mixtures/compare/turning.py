"""Overlaps of mixtures in the plane, under every rotation and reflection at once.

A density's harmonics are its Fourier series around each of some rings. They are linear in the
density, their inner product is ∫mm′, and a rotation only changes their phases.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from dualflat.engine.threads import gather
from dualflat.mixtures.mixture import Mixture
from dualflat.numeric.arrays import Array

ANGLES = 128  # that are searched
_legendre = cache(np.polynomial.legendre.leggauss)


class Rings(NamedTuple):
    radius: float
    n_rings: int
    orders: int  # of the harmonics that are kept, up to ANGLES / 2

    def harmonics(self, m: Mixture) -> Array:
        """Complex, of shape (orders, rings)."""
        nodes, weights = _legendre(self.n_rings)
        radii, n = self.radius * (nodes + 1) / 2, 3 * self.orders
        points = np.multiply.outer(np.exp(2j * np.pi * np.arange(n) / n), radii)
        series = (
            np.fft.rfft(m.pdf(points.view(float).reshape(-1, 2)).reshape(n, -1), axis=0)[
                : self.orders
            ]
            / n
        )
        twice = 2 - (np.arange(self.orders) == 0)  # each order stands for its negative too
        return (series * np.sqrt(np.pi * self.radius * np.outer(twice, weights * radii))).astype(
            np.complex64
        )


class Match(NamedTuple):
    """The greatest ∫mm′ of each pair, and the turn that takes the first to it."""

    overlap: Array
    turn: Array  # a step of angle, plus ANGLES if y is negated first


def squares(harmonics: Array) -> Array:
    """∫m²"""
    flat = harmonics.reshape(*harmonics.shape[:-2], -1).view(np.float32)
    return np.vecdot(flat, flat).astype(float)


def matched(first: Array, second: Array) -> Match:
    """For two stacks of harmonics. It is quickest with the shorter first."""
    orders, others = first.shape[1], second.swapaxes(0, 1)
    waves = _phases(orders).view(np.float32).T

    def work(own: Array) -> Array:
        series = others @ np.concatenate([own.conj(), own]).transpose(1, 2, 0)
        values = np.ascontiguousarray(series.reshape(orders, -1).T).view(np.float32) @ waves
        steps = values.argmax(axis=1)
        best = values[np.arange(len(steps)), steps]
        plain, mirrored = np.reshape([best, steps], (2, len(second), 2, -1)).transpose(2, 0, 3, 1)
        mirrored[1] += ANGLES
        return np.where(mirrored[0] > plain[0], mirrored, plain)

    step = max(8, 4000 // len(second))
    parts = gather(work, [first[start : start + step] for start in range(0, len(first), step)])
    overlap, turn = np.concatenate(parts, axis=1)
    return Match(overlap, turn.astype(np.intp))


def undone(turns: Array) -> Array:
    """The turns that take the second to the first. A reflection is its own inverse."""
    return np.where(turns < ANGLES, -turns % ANGLES, turns)


def turned_sums(harmonics: Array, turns: Array, shares: Array) -> Array:
    """For each row of `turns` and `shares`, the weighted sum of the densities after those turns."""
    factors = (_phases(harmonics.shape[1])[turns % ANGLES] * shares[..., None]).astype(np.complex64)
    is_mirrored, by_order = (turns >= ANGLES)[..., None], harmonics.swapaxes(0, 1)
    plain = (factors * ~is_mirrored).transpose(2, 0, 1).copy() @ by_order
    mirrored = (factors.conj() * is_mirrored).transpose(2, 0, 1).copy() @ by_order
    return np.ascontiguousarray((plain + mirrored.conj()).swapaxes(0, 1))


@cache
def _phases(orders: int) -> Array:
    """What each step of angle multiplies each order by."""
    return np.exp(-2j * np.pi / ANGLES * np.outer(np.arange(ANGLES), np.arange(orders))).astype(
        np.complex64
    )


def matrix(turn: int) -> Array:
    """What a turn does to a point."""
    cos, sin = np.cos(angle := 2 * np.pi * turn / ANGLES), np.sin(angle)
    return np.array([[cos, -sin], [sin, cos]]) * [1, -1 if turn >= ANGLES else 1]
