"""Overlays and region marks."""
