"""Lower bounds on the scores b + ⟨t, s⟩ of points t and centres s, from one float16 product.

Each vector is kept as a direction in float16 and a length in float32, so none overflows.
"""

import math
from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

LONGEST = 1e7  # of a vector; the product of two, and a bias of that size, are safe in float32
# With fewer warps the tiles spill registers, and with more stages they outgrow small cards.
LAUNCH = {"num_warps": 8, "num_stages": 2}
_ROWS, _CENTRES = 128, 64  # in a tile
_MOST_GROUPS = 65_535  # CUDA's limit on the second axis of a grid


class HalfPoints(NamedTuple):
    directions: Tensor
    norms: Tensor  # NaN for a point that has no bounds

    def take(self, span: slice) -> "HalfPoints":
        return HalfPoints(self.directions[span], self.norms[span])


class HalfCentres(NamedTuple):
    directions: Tensor
    terms: Tensor  # rows of b − e_b, ‖s‖ and e_s
    errors: Tensor  # columns e_b and e_s: a score is within e_b + ‖t‖·e_s of its estimate


def padded_width(width: int) -> int:
    return max(16, triton.next_power_of_2(width)) if width <= 128 else 64 * triton.cdiv(width, 64)


def halved(vectors: Tensor, norms: Tensor) -> HalfPoints:
    """`norms` may be too large, and never too small."""
    (n, width), norms = vectors.shape, norms.float().clamp(min=1e-30).contiguous()
    directions = vectors.new_zeros((n, padded_width(width)), dtype=torch.float16)
    directions[:, :width] = (vectors / norms[:, None]).nan_to_num_()
    return HalfPoints(directions, norms)


def halved_centres(slopes: Tensor, norms: Tensor, bias: Tensor) -> HalfCentres | None:
    """None if some centre is out of range."""
    if not ((norms < LONGEST) & (bias.abs() < LONGEST**2)).all():
        return None
    own, width = halved(slopes, norms), slopes.shape[1]
    # Both directions are rounded, in part to denormal numbers, and then summed in float32.
    rounding = 2**-10 + math.sqrt(width) * 2**-24 + (width + 16) * 2**-22
    errors = torch.stack([2**-20 * bias.abs() + 1e-30, rounding * own.norms.double()], 1)
    terms = torch.stack([bias - errors[:, 0], own.norms.double(), errors[:, 1]]).float()
    return HalfCentres(own.directions, terms, errors)


@triton.jit
def _lower_bounds(
    points, norms, centres, terms, rows, own, k, WIDTH: tl.constexpr, STEP: tl.constexpr
):
    products = tl.zeros((rows.shape[0], own.shape[0]), tl.float32)
    for start in range(0, WIDTH, STEP):
        columns = start + tl.arange(0, STEP)
        left = tl.load(points + rows[:, None].to(tl.int64) * WIDTH + columns[None, :])
        right = tl.load(centres + own[None, :].to(tl.int64) * WIDTH + columns[:, None])
        products = tl.dot(left, right, products)
    bias, length, error = (
        tl.load(terms + own),
        tl.load(terms + k + own),
        tl.load(terms + 2 * k + own),
    )
    return bias[None, :] + norms[:, None] * (length[None, :] * products - error[None, :])


@triton.jit
def _least_two(
    points,
    norms,
    centres,
    terms,
    winners,
    firsts,
    seconds,
    n,
    k,
    WIDTH: tl.constexpr,
    STEP: tl.constexpr,
    ROWS: tl.constexpr,
    CENTRES: tl.constexpr,
):
    """Among each group of centres: the least bound, whose it is, and the next."""
    group, groups = tl.program_id(1), tl.num_programs(1)
    rows = tl.minimum(tl.program_id(0) * ROWS + tl.arange(0, ROWS), n - 1)
    lengths, places = tl.load(norms + rows), tl.arange(0, CENTRES)
    first = tl.full((ROWS,), float("inf"), tl.float32)
    second, winner = first, tl.zeros((ROWS,), tl.int32)
    for start in range(group, k, groups * CENTRES):
        own = start + groups * places
        bounds = _lower_bounds(
            points, lengths, centres, terms, rows, tl.minimum(own, k - 1), k, WIDTH, STEP
        )
        bounds = tl.where(own[None, :] < k, bounds, float("inf"))
        least, place = tl.min(bounds, 1, return_indices=True)
        rival = tl.min(tl.where(places[None, :] == place[:, None], float("inf"), bounds), 1)
        second = tl.minimum(tl.minimum(second, rival), tl.maximum(first, least))
        winner = tl.where(least < first, start + groups * place, winner)
        first = tl.minimum(first, least)
    at = rows.to(tl.int64) * groups + group
    tl.store(winners + at, tl.minimum(winner, k - 1))
    tl.store(firsts + at, first)
    tl.store(seconds + at, second)


@triton.jit
def _within(
    points,
    norms,
    centres,
    terms,
    limits,
    out,
    n,
    k,
    WIDTH: tl.constexpr,
    STEP: tl.constexpr,
    ROWS: tl.constexpr,
    CENTRES: tl.constexpr,
):
    rows = tl.minimum(tl.program_id(0) * ROWS + tl.arange(0, ROWS), n - 1)
    lengths, limit = tl.load(norms + rows), tl.load(limits + rows)
    for start in range(0, k, CENTRES):
        own = start + tl.arange(0, CENTRES)
        bounds = _lower_bounds(
            points, lengths, centres, terms, rows, tl.minimum(own, k - 1), k, WIDTH, STEP
        )
        is_kept = tl.where(bounds > limit[:, None], 0, 1).to(tl.int8)
        tl.store(out + rows[:, None].to(tl.int64) * k + own[None, :], is_kept, own[None, :] < k)


def _launched(
    kernel: Any, points: HalfPoints, centres: HalfCentres, groups: int, *more: Tensor
) -> None:
    (n, width), k = points.directions.shape, len(centres.directions)
    tiles = width, width if width <= 128 else 64, _ROWS, _CENTRES
    with torch.cuda.device_of(points.norms):
        kernel[triton.cdiv(n, _ROWS), groups](*points, *centres[:2], *more, n, k, *tiles, **LAUNCH)


def lists(points: HalfPoints, centres: HalfCentres, room: int, entries: int) -> list[Tensor]:
    """The fields of `Lists`, from the winners of some groups of centres.

    A point is left in doubt if two of its nearest share a group. So groups are many, and each takes
    centres from all over their order.
    """
    most = min(4 * room**2, len(centres.directions) // (4 * _CENTRES), _MOST_GROUPS)
    groups, parts = 1 if room == 1 else max(room, most), []
    for start in range(0, len(points.norms), step := max(_ROWS, entries // groups)):
        own = points.take(slice(start, start + step))
        firsts, seconds = own.norms.new_empty((2, len(own.norms), groups))
        winners = torch.empty_like(firsts, dtype=torch.int32)
        _launched(_least_two, own, centres, groups, winners, firsts, seconds)
        if groups > room:
            lower, places = firsts.topk(room, largest=False)
            seconds = torch.minimum(seconds, firsts.scatter_(1, places, torch.inf))
            firsts, winners = lower, winners.gather(1, places)
        lower, errors = firsts.double(), centres.errors[winners := winners.long()]
        upper = lower + 2 * (errors[..., 0] + own.norms[:, None] * errors[..., 1])
        parts.append((winners, lower, upper, seconds.amin(1, True).double()))
    return [torch.cat(own) for own in zip(*parts, strict=True)]


def near_best(points: HalfPoints, centres: HalfCentres, reach: float) -> Tensor:
    """For each pair, whether its score may be within `reach` of the point's least."""
    limits = lists(points, centres, 1, len(points.norms))[2][:, 0] + reach
    limits = (limits + 2**-22 * limits.abs()).float()
    out = limits.new_empty((len(limits), len(centres.directions)), dtype=torch.int8)
    _launched(_within, points, centres, 1, limits, out)
    return out
