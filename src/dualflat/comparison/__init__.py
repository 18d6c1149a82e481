"""How far apart two distributions are: divergences, error bounds and geodesics."""
