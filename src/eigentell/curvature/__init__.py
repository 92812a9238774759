"""Hessians of a loss in the inputs or the weights: products, eigenpairs and density."""
