"""Lazy decoding, resizing, clip history and video files."""
