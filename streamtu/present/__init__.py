"""Sentences, pages and plots."""
