"""What is measured: one file for each statistic, and the pieces that they share."""
