"""Tiles and launches."""

from typing import Any

import triton


def tile(width: int, entries: int = 256) -> dict[str, int]:
    """ROWS x COLUMNS = `entries`, with as much of a row as fits, so that a warp reads neighbouring addresses."""
    columns = min(entries, triton.next_power_of_2(width))
    return {"ROWS": entries // columns, "COLUMNS": columns}


def launch(kernel: Any, grid: tuple[int, ...], *arguments: Any, **named: Any) -> None:
    if all(grid):
        kernel[grid](*arguments, **named)
