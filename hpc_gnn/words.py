"""Counts and lists in messages."""

from collections.abc import Sequence
from typing import Any


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(names: Sequence[Any], most: int = 8) -> str:
    shown = ", ".join(str(name)[:60] for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"
