from . import cluster as cluster
from . import families as families
from . import geometry as geometry
from .api.divergence import divergence as divergence
from .api.divergence import pairwise as pairwise
from .comparison.chernoff import bayes_error_bounds as bayes_error_bounds
from .comparison.chernoff import chernoff as chernoff
from .comparison.chernoff import error_exponent as error_exponent
from .comparison.geodesics import geodesic as geodesic
from .estimators.gaussian_mixture import GaussianMixture as GaussianMixture
from .estimators.mixture_model import MixtureModel as MixtureModel
from .families import Distribution as Distribution
from .families import Family as Family
from .mixtures.mixture import Mixture as Mixture
from .numeric.warnings import CollapseWarning as CollapseWarning

__version__: str
