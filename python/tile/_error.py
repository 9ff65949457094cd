class Error(RuntimeError):
    """Every failure that Tile reports."""

    __module__ = "tile"
