"""How much poison does an attack need? Formulas that depend on NumPy and SciPy alone."""
