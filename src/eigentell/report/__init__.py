"""Shows results in the terminal and as a page. Nothing here computes a result."""
