"""From a pilot sample to the features of a row."""
