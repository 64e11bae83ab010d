"""Text that a spreadsheet would take for a formula. Our CSV files mark it as text with an apostrophe before it."""

import re
from collections.abc import Iterable

_FORMULA = r"[-=+@\t\r]"
# A handle or a signed number computes nothing, and must stay as it is to join with the user's tables.
_HARMLESS = r"@[\pL\pN_.@/-]*|[-+][0-9]*(\.[0-9]+)?"
MARKED = f"'+{_FORMULA}"


def marked(cell: str, mark: str) -> str:
    """SQL for a cell of text as it is written."""
    needs_mark = f"regexp_matches({cell}, '^{_FORMULA}') AND NOT regexp_full_match({cell}, '{_HARMLESS}')"
    return f"CASE WHEN {needs_mark} THEN '{mark * 2}' || {cell} ELSE {cell} END"


def unmarked(text: str) -> str:
    return text.lstrip("'") if re.match(MARKED, text) else text


def mark_for(ids: Iterable[str]) -> str:
    """One apostrophe, or more where a marked id would otherwise spell another id of the graph."""
    return "'" * (1 + max((len(text) - len(unmarked(text)) for text in ids if text.startswith("'")), default=0))
