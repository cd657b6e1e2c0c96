"""From a table of run sums to a p-value."""
