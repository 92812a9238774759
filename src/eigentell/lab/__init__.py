"""Plant published triggers, train models on them, and run sweeps, so that defences can be measured."""
