"""The cosmos-reason command."""
