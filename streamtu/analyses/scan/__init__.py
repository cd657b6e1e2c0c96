"""`scan`: the change points of one sample."""
