"""Tracking and depth lifting."""
