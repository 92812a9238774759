"""Groups of rows that share one shift of their features, in images and in tables."""
