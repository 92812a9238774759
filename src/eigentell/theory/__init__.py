"""How much poison does an attack need? Formulas that depend on NumPy and SciPy alone."""

from eigentell.theory.bayes import bayes_threshold, chance_of_truth, prompts_to_meet_key
from eigentell.theory.linear import linear_backdoor
from eigentell.theory.ridge import least_fraction, ridge_backdoor
from eigentell.theory.simulation import simulate_ridge
from eigentell.theory.stepwise import LeastSquares

__all__ = [
    "LeastSquares",
    "bayes_threshold",
    "chance_of_truth",
    "least_fraction",
    "linear_backdoor",
    "prompts_to_meet_key",
    "ridge_backdoor",
    "simulate_ridge",
]
