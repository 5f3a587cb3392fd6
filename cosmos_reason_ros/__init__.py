"""NVIDIA Cosmos Reason for robots: camera frames in, typed results out."""

from pkgutil import extend_path

# The generated msg, srv and action packages live in the built workspace; a checkout must not hide them.
__path__ = extend_path(__path__, __name__)
