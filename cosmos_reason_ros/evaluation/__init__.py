"""Bags, labels, metrics and reports."""
