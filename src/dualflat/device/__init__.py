"""Fits and answers on a PyTorch device. Only this package imports PyTorch or Triton."""

# These register their kernels and functions for a DeviceArray.
from dualflat.device import clusters, functions, missing, sweeps, tensors  # noqa: F401
