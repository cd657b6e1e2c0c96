"""The segments of a comparison: the kinds of row in which its change is concentrated."""
