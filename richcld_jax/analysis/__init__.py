"""Scores and pictures of a representation."""
