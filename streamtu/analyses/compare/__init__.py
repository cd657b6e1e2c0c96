"""`compare`: one pass that sums every view, then their evidence, the findings and some examples."""
