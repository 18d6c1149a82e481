"""Every budget and tolerance of a fit.

Work is counted in about one multiply-add, and never in time, so that fits repeat exactly.
"""

from typing import NamedTuple


class Limits(NamedTuple):
    """The most steps of a run, and the change at which it stops: of the mean log-likelihood for
    EM, and of the centres for Lloyd's iteration."""

    steps: int
    tol: float

    def within(self, max_iter: int) -> "Limits":
        return Limits(min(self.steps, max_iter), self.tol)

    def per_row(self, size: float) -> "Limits":
        """From a tolerance on the total log-likelihood, as are those that are noted "in total"."""
        return Limits(self.steps, self.tol / size)


MAX_ITER = 1000
STEP_OVERHEAD = 8e6  # the work of the Python around one sweep

# With no tolerance given, a run stops when three steps gain less than a threshold, which loosens as
# work is spent.
POLISH_WORK, POLISH_ROWS, POLISH_GAIN = 2e9, 400_000, 1e-13
CAREFUL_WORK, CAREFUL_TOTAL_GAIN = 5e10, 0.02
LAST_GAIN = 3e-5
OF_A_PARAMETER = 2e-3  # the gain in total, for each, at which factor analysers have settled
OF_ANY_PARAMETER = 1e-4  # and other Gaussians
SETTLED_GAIN = 3e-4  # a run that max_iter cuts short here has converged for most purposes
FINAL_GAIN = 1e-10  # after a step that gains less, another pass would not change the likelihood
HARD_ROUNDING, HARD_ROUND = 1e-12, 0.1  # k-MLE: no change; the share of a round's gain that ends it
REACH_GROWTH = 4  # after a leap of the full reach has gained
FIRST_REACH, LEAP_TRIES, SHORTEST_LEAP = 4.0, 5, 1.1  # SQUAREM, where a stride of 1 is no leap

# Starts: Lloyd's iteration from greedy seeds, from random ones, and as scikit-learn runs it.
GREEDY_START, RANDOM_START, KMEANS_START = Limits(10, 1e-3), Limits(2, 1e-3), Limits(300, 1e-5)

# Inner iterations of an update: from the last estimate, and with none.
AXES_SWEEPS, POOLING_ROUNDS = (2, 6), (1, 6)

# The default search
GLANCE, CLOSER_LOOK = Limits(30, 1e-3), Limits(70, 1e-4)
WAVE, STARTS = 4, 16  # starts that run together, and in all
LEAST_GAIN_PER_PARAMETER = 0.1  # nats; a better optimum that gains less has not paid
IDLE_STARTS = 8  # in a row that do not pay, after which no more are made
QUORUM, SAME_OPTIMUM = 3, 0.1  # of the first wave end the search, if within this share of that gain
COSTLY_STEP = 1e8  # from this work, the first wave is run in halves
MOVES, FAILED_MOVES = (12, 4, 40), (4, 2, 16)  # so many, and so many for each component, up to this
# Objectives that differ by less are tied; are one optimum, for a consensus; or for the finalists.
TIED, AGREED, DISTINCT = 1e-7, 1e-6, 1e-5
NEAR_MISS = 0.01  # a move that ends this close to the best gets a closer look
FEW_ROWS = 100  # on fewer, starts agree by chance, and a whole search costs little
LEAST_BUDGET, BUDGET_STEPS = 2e11, 24  # the larger: this work, or that many steps on all rows
WORTH_A_THREAD = 1.2e7  # cheaper steps are mostly Python, which threads cannot share
SEARCH_ROWS, CHECK_SAMPLE = 2000, 12  # the least sample; finalists meet on one that many times it
PILE_ROWS, PILE_STARTS, PILE_TRIAL = 5000, 4, Limits(50, 1e-4)

SMALL_WORK = 2e6  # of a sweep, up to which Gaussians take their steps in one kernel

# Many small tables at once. Larger ones than this are no longer mostly Python, and get the search.
LOCKSTEP_WORK, LOCKSTEP_ENTRIES = 4e6, 1 << 22  # of one sweep; and in all the runs' summaries
# A table has these starts, limits and quorum in turn, until its best run is finished and sound.
LOCKSTEP_ROUNDS = (
    (WAVE, Limits(60, 1e-4), QUORUM),
    (STARTS, Limits(60, 1e-4), 1),
    (STARTS, Limits(300, 1e-8), 1),
)
LOCKSTEP_SOUND = 0.25  # the share of its starts that must stay clear of the floor
LOCKSTEP_FINISH = Limits(MAX_ITER, 1e-11)

# Choosing the number of components
SIZE_ROWS, SIZE_STARTS = 2500, 3
SIZE_FORMS = 3  # covariance forms that get all those starts; later ones borrow from the best
SIZE_PATIENCE = 2  # larger sizes that must fail to do better
GROUP_PATIENCE = 3  # larger sizes that must fail to add a group
SIZE_START, SIZE_FINALIST, PRUNING = Limits(6, 1e-3), Limits(20, 1e-3), Limits(2, 0)
SIZE_ON_SAMPLE, WITHOUT_BACKGROUND = Limits(60, 0.3), Limits(30, 0.05)  # in total
SIZE_NEAR, SIZE_NEAR_GAIN = Limits(300, 0.01), 1e-5  # next to the winner: in total, or for each row
POOLED_FINISH, POOLED_GAIN = 2e-4, 1e-7  # the same for a winner with pooled covariances
CLOSE_SIZES = 0.04  # a gap in the criterion, for each row, that a better optimum may close
FORM_TRIAL = Limits(2, 0)
SIZE_ON_ALL = Limits(2, 0.02)  # in total, for each parameter of a component
COLUMN_ROWS, COLUMN_COMPONENTS, COLUMN_TRIAL = 3000, 6, Limits(30, 0.1)  # in total; of one column
RANK_ROWS, RANK_ENTRIES = 200, 1 << 23  # a sample has these rows a component, or these entries
RANK_LEAST_ROWS = 50  # a component, in the chunk from which a stream takes its rank
RANK_FOLDS, RANK_TRIAL = 5, Limits(12, 1e-2)  # one row in so many is held out

# Fitting again: to held-out, resampled or streamed rows
HELD_OUT = Limits(10, 1e-3)
RESAMPLE_START, RESAMPLE = Limits(20, 0.1), Limits(100, 0.01)  # in total
DESCRIBE_ROWS, DESCRIBE_FITS, NEARBY = 2500, 30, Limits(60, 1e-3)  # in total
TILTED = Limits(200, 1e-8)  # in total; for the standard errors of covariates
FEWER_GROUPS_STARTS, SIMULATION_STARTS = 6, 2
SIMULATION_ROWS = 1000  # of a first round of simulations, which is the last if the groups are clear
STREAM_FIRST, STREAM_REVIEW, KMEANS_REVIEW = Limits(1000, 1e-5), Limits(100, 1e-5), Limits(30, 1e-3)
PRIOR_ROUNDS = 30  # that take a prior out of a fit again, for a stream to go on from it

# Simplifying a mixture
REFIT_DRAWS, REFIT = 50_000, Limits(200, 1e-6)
REFINE_WORK, REFINE_DRAWS = 3e10, 1 << 18
SOFT_REDUCTION = Limits(100, 1e-6)
CLUSTERING_STEPS, LARGE_CLUSTERING_STEPS, BUNDLING_STEPS = 100, 10, 2

# k-means. By default a step must take away HASTY_GAIN of the loss, if it costs HASTY_ROW for each
# row and HASTY_STEP in all. A cheaper one must gain less, in proportion to both.
HASTY_GAIN, HASTY_ROW, HASTY_STEP = 0.015, 4e5, 4e10
KMEANS_TOL, LEAST_GAIN = 1e-4, 1e-5  # scikit-learn's `tol`, which decides where the gain is less
SEEDING_WORK, SEEDING_PASSES = 2e9, 0.3  # the larger: this work, or that share of a step
LEAST_TRIALS, LEAST_POOL = 3, 8  # candidates for a seed, and rows a cluster that judge them
SPARE_SEED_STEPS = 4  # which show the seeds that it can do without
# A costly job takes them on a sample: of these rows for each cluster, or of this share of a pass.
SPARE_STEPS_ON_SAMPLE, SPARE_STEP_ROWS, SPARE_STEP_SHARE = 2, 24, 0.08

# Others
SHAPE_CLUSTER_STEPS = 8
IMAGE_TOL = 1e-3
SPECKLE_WINDOW = Limits(20, 1e-3)
