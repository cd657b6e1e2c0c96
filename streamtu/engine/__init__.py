"""Runs and blocks, the Dask graph, the memory plan and checkpoints."""
