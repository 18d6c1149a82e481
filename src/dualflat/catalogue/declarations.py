"""Each named divergence, declared once with the code for everything that it supports."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from dualflat.comparison import centroids as centres
from dualflat.comparison import divergences as members
from dualflat.geometry import divergences as arrays
from dualflat.geometry import named_losses as losses
from dualflat.geometry.divergences import Measure
from dualflat.geometry.losses import Divergence
from dualflat.geometry.registry import GENERATORS, arguments_of
from dualflat.mixtures.compare import divergences as mixtures
from dualflat.mixtures.compare import entropy, overlap
from dualflat.mixtures.compare.tables import ByOverlaps, ByPairs
from dualflat.numeric.arrays import Array

ALL_SIDES = "right", "left", "symmetric"
_ONE_SIDED = "right", "left"


@dataclass(frozen=True, kw_only=True)
class Declared:
    """A divergence. Each function takes the user's options as keywords, and None means that there
    is no such use.

    Attributes
    ----------
    options
        Those that define it. With "generator" among them, its functions of arrays get a Generator.
    is_symmetric
        Whether D(p : q) = D(q : p), whatever the options are.
    keeps_sides
        Whether side="symmetric" doubles it even so, as it does a squared Euclidean distance.
    usual_side
        The slot that a centre holds if the user does not say.
    arrays
        Makes its measure. Without one, `distributions` compares rows of probabilities.
    distributions
        Compares a pair of batches.
    mixtures
        Makes tables between mixtures.
    shapes
        Ranks the mixtures of a `ShapeIndex`, from the logs of ∫m², ∫m·m′ and ∫m′².
    loss
        From a side, makes the loss that arrays are searched and clustered under.
    centroid_sides
        The sides on which that loss has a centroid for all options.
    centre
        From a side, makes the function that finds centroids of distributions.
    as_kl
        If it is KL between distributions, the side of KL that each of its own sides stands for.
    merging
        For each side, the kind of centre that replaces a group of a mixture's components: a side of
        KL, the centre's power in a skew Jensen divergence, or "model" for Fisher-Rao's.
    """

    options: tuple[str, ...] = ()
    is_symmetric: bool = False
    keeps_sides: bool = False
    usual_side: str = "right"
    arrays: Callable[..., Measure] | None = None
    distributions: Callable[..., Array] | None = None
    mixtures: ByPairs | ByOverlaps | None = None
    shapes: Callable[..., Array] | None = None
    loss: Callable[..., Divergence | losses.Rising] | None = None
    centroid_sides: tuple[str, ...] = ()
    centre: Callable[..., centres.Centre] | None = None
    as_kl: dict[str, str] | None = None
    merging: Mapping[str, str | float] | None = None


BREGMAN = Declared(
    options=("generator",), arrays=arrays.bregman, loss=losses.bregman, centroid_sides=ALL_SIDES
)

# A generator's name stands for its Bregman divergence, and takes the generator's arguments.
_OF_GENERATORS = {
    name: replace(BREGMAN, options=arguments_of(kind)) for name, kind in GENERATORS.items()
}

DIVERGENCES = _OF_GENERATORS | {
    "kl": replace(
        _OF_GENERATORS["kl"],
        distributions=members.kl,
        mixtures=ByPairs(mixtures.kl),
        centre=centres.kl,
        as_kl={"right": "right", "left": "left", "symmetric": "symmetric"},
        merging={side: side for side in ALL_SIDES},
    ),
    "reverse_kl": Declared(
        arrays=arrays.reverse_kl,
        distributions=members.reverse_kl,
        mixtures=ByPairs(mixtures.reverse_kl),
        loss=losses.reverse_kl,
        centroid_sides=ALL_SIDES,
        centre=centres.reverse_kl,
        as_kl={"right": "left", "left": "right", "symmetric": "symmetric"},
    ),
    "jeffreys": Declared(
        options=("generator",),
        is_symmetric=True,
        arrays=arrays.jeffreys,
        distributions=members.jeffreys,
        mixtures=ByPairs(mixtures.jeffreys),
        loss=losses.jeffreys,
        centroid_sides=ALL_SIDES,
        centre=centres.jeffreys,
        as_kl=dict.fromkeys(ALL_SIDES, "symmetric"),
        merging=dict.fromkeys(ALL_SIDES, "symmetric"),
    ),
    "cross_entropy": Declared(
        distributions=members.cross_entropy, mixtures=ByPairs(entropy.cross_entropy)
    ),
    "variational_kl": Declared(mixtures=ByPairs(mixtures.variational_kl, is_sampled=False)),
    "matching_kl": Declared(mixtures=ByPairs(mixtures.matching_kl, is_sampled=False)),
    # Made from any generator
    "bregman": BREGMAN,
    "canonical": Declared(options=("generator",), arrays=arrays.canonical),
    "jensen": Declared(
        options=("generator", "alpha"),
        arrays=arrays.jensen,
        distributions=members.skew_jensen,
        mixtures=ByPairs(mixtures.skew_jensen),
        loss=losses.jensen,
        centroid_sides=_ONE_SIDED,
        centre=centres.jensen,
    ),
    "total_bregman": Declared(
        options=("generator",),
        usual_side="left",
        arrays=arrays.total_bregman,
        loss=losses.total_bregman,
        centroid_sides=("left",),
    ),
    "total_kl": Declared(
        options=("matrices",),
        usual_side="left",
        arrays=arrays.total_kl,
        distributions=members.total_kl,
        loss=losses.total_kl,
        centroid_sides=("left",),
        centre=centres.total_kl,
    ),
    # Made from ∫ p^α q^(1−α)
    "alpha": Declared(
        options=("alpha",),
        arrays=arrays.alpha_divergence,
        distributions=members.alpha_divergence,
        mixtures=ByPairs(mixtures.alpha_divergence),
        loss=losses.alpha_divergence,
        centroid_sides=_ONE_SIDED,
        centre=centres.alpha_divergence,
    ),
    "squared_hellinger": Declared(
        is_symmetric=True,
        arrays=arrays.squared_hellinger,
        distributions=members.squared_hellinger,
        mixtures=ByPairs(mixtures.squared_hellinger),
        loss=losses.squared_hellinger,
        centroid_sides=ALL_SIDES,
        centre=centres.squared_hellinger,
    ),
    "hellinger": Declared(
        is_symmetric=True,
        arrays=arrays.hellinger,
        distributions=members.hellinger,
        mixtures=ByPairs(mixtures.hellinger),
        loss=losses.hellinger,
    ),
    "chi_square": Declared(
        arrays=arrays.chi_square,
        distributions=members.chi_square,
        mixtures=ByPairs(mixtures.chi_square),
        loss=losses.chi_square,
        centroid_sides=_ONE_SIDED,
    ),
    "bhattacharyya": Declared(
        is_symmetric=True,
        distributions=members.bhattacharyya,
        mixtures=ByPairs(mixtures.bhattacharyya),
        loss=losses.bhattacharyya,
        centre=centres.bhattacharyya,
        merging=dict.fromkeys(ALL_SIDES, 0.5),
    ),
    "chernoff": Declared(
        is_symmetric=True,
        distributions=members.chernoff_information,
        mixtures=ByPairs(mixtures.chernoff_information),
    ),
    "renyi": Declared(
        options=("alpha",),
        distributions=members.renyi,
        mixtures=ByPairs(mixtures.renyi),
        loss=losses.renyi,
    ),
    "tsallis": Declared(options=("alpha",), distributions=members.tsallis),
    "sharma_mittal": Declared(options=("alpha", "beta"), distributions=members.sharma_mittal),
    # Other f-divergences
    "total_variation": Declared(
        is_symmetric=True,
        arrays=arrays.total_variation,
        distributions=members.total_variation,
        mixtures=ByPairs(mixtures.total_variation),
        loss=losses.total_variation,
    ),
    "jensen_shannon": Declared(
        is_symmetric=True,
        arrays=arrays.jensen_shannon,
        distributions=members.jensen_shannon,
        mixtures=ByPairs(mixtures.jensen_shannon),
        loss=losses.jensen_shannon,
        centroid_sides=ALL_SIDES,
    ),
    "f": Declared(
        options=("f",),
        arrays=arrays.f_divergence,
        distributions=members.f_divergence,
        mixtures=ByPairs(mixtures.f_divergence),
        loss=losses.f_divergence,
    ),
    # Made from ∫ pq
    "l2": Declared(
        is_symmetric=True,
        keeps_sides=True,
        arrays=arrays.l2,
        distributions=members.l2,
        mixtures=ByOverlaps(overlap.l2),
        loss=losses.l2,
        centroid_sides=ALL_SIDES,
    ),
    "cauchy_schwarz": Declared(
        is_symmetric=True,
        distributions=members.cauchy_schwarz,
        mixtures=ByOverlaps(overlap.cauchy_schwarz),
        shapes=overlap.cauchy_schwarz,
    ),
    "total_square_loss": Declared(
        options=("weighted",),
        mixtures=ByOverlaps(overlap.total_square_loss, can_weigh=True),
        shapes=overlap.total_square_loss,
    ),
    "jensen_renyi": Declared(is_symmetric=True, mixtures=ByOverlaps(overlap.jensen_renyi)),
    # Angles and lengths
    "cosine": Declared(
        is_symmetric=True, arrays=arrays.cosine, loss=losses.cosine, centroid_sides=ALL_SIDES
    ),
    "fisher_rao": Declared(
        is_symmetric=True,
        distributions=members.fisher_rao,
        loss=losses.fisher_rao,
        merging=dict.fromkeys(ALL_SIDES, "model"),
    ),
}
