"""Long records are worked through in blocks, whose temporaries stay in the processor's cache."""

_CACHED = 2**16
"""Numbers in a block."""


def blocks(count: int, width: int = 1, least: int = 1) -> list[slice]:
    """Slices that cover ``count`` rows of ``width`` numbers, at least ``least`` rows at a time."""
    rows = max(_CACHED // max(width, 1), least)
    return [slice(start, min(start + rows, count)) for start in range(0, count, rows)]
