from . import families as families
from .estimators.gaussian_mixture import GaussianMixture as GaussianMixture
from .estimators.mixture_model import MixtureModel as MixtureModel
from .families import Distribution as Distribution
from .families import Family as Family
from .mixtures.mixture import Mixture as Mixture
from .numeric.warnings import CollapseWarning as CollapseWarning

__version__: str
