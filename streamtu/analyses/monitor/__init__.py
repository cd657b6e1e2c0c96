"""Watching a stream: the detector as pure steps, its saved state, and following a growing array."""
