"""`compare` for more than two samples, or for the parts of one table."""
