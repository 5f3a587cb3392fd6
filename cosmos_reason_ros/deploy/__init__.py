"""Targets, server commands and model preparation."""
