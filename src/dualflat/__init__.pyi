from . import families as families
from . import geometry as geometry
from . import plot as plot
from .api.centroid import bregman_information as bregman_information
from .api.centroid import centroid as centroid
from .api.divergence import divergence as divergence
from .api.divergence import pairwise as pairwise
from .comparison.chernoff import bayes_error_bounds as bayes_error_bounds
from .comparison.chernoff import chernoff as chernoff
from .comparison.chernoff import error_exponent as error_exponent
from .comparison.geodesics import geodesic as geodesic
from .estimators.gaussian_mixture import GaussianMixture as GaussianMixture
from .estimators.kmeans import BregmanKMeans as BregmanKMeans
from .estimators.mixture_model import MixtureModel as MixtureModel
from .estimators.neighbors import BregmanNeighbors as BregmanNeighbors
from .families import Distribution as Distribution
from .families import Family as Family
from .mixtures.compare.divergences import mixture_kl as mixture_kl
from .mixtures.mixture import Mixture as Mixture
from .numeric.warnings import CollapseWarning as CollapseWarning

__version__: str
