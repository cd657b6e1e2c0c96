"""One sample at a time, reduced to the sums of a sketch: `summarise`, and what `scan` and `compare` need of it."""
