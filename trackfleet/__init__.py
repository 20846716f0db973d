"""Follow objects through large video collections."""

__version__ = "0.1.0"
