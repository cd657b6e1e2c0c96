"""Units, summaries, tables, errors and records: what every other layer stands on."""
