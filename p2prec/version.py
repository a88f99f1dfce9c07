"""The package's version."""

__version__ = "0.2.0"


def engine_version() -> str:
    return __version__
