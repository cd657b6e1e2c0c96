"""Which columns differ between two samples, and how: one more pass, which counts each column's values in bins."""
