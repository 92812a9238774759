"""Files to objects and back, with no judgement."""
