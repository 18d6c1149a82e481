from .conjugate import gaussian_predictive as gaussian_predictive
from .conjugate import predictive as predictive
from .functional import frechet_derivative as frechet_derivative
from .functional import functional_divergence as functional_divergence
from .functional import mean_function as mean_function
from .posterior import Estimates as Estimates
from .posterior import estimates as estimates
from .posterior import uniform_estimates as uniform_estimates
