"""Figures: data in, Figure out. Nothing here trains."""
