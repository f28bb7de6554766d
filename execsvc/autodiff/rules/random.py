"""Random numbers are functions of an integer seed, and so have no derivative."""

from execsvc.autodiff.derivative import not_differentiable

RULES = not_differentiable("random_uniform random_normal random_integers random_permutation")
