"""Tables in JSON. DuckDB streams records; any other shape is one value, which is loaded whole."""

import json
import re
from pathlib import Path
from typing import Any

from hpc_gnn.errors import UserError
from hpc_gnn.graph.columns import IDS, named, sounds_like_a_name
from hpc_gnn.graph.frames import Frame, neighbour_lists
from hpc_gnn.graph.kinds import names_ids, names_nodes
from hpc_gnn.graph.text import first_bytes, last_bytes, lines, open_bytes, plain_suffix

_LINES = (".jsonl", ".ndjson")
_SHAPES = "records, an object of columns, an object with a list for each node, or NetworkX's node-link data"


def _top(path: Path, size: int) -> str:
    return first_bytes(path, size).decode("utf-8-sig", "replace").lstrip()


def is_json(path: Path) -> bool:
    top = _top(path, 4096)
    if plain_suffix(path) in (".json", *_LINES):
        return top.startswith(("{", "["))
    return bool(re.match(r'(\[\s*)?\{\s*"[^"]*"\s*:|\[\s*\[', top))


def holds_records(path: Path) -> bool:
    """Whether it is an array of objects, or has an object on each line."""
    top = _top(path, 1 << 22)
    if not top.startswith("{"):
        return bool(re.match(r"\[\s*\{", top))
    try:
        _, end = json.JSONDecoder().raw_decode(top)
    except ValueError:
        return False
    return bool(top[end:].strip()) or plain_suffix(path) in _LINES or path.name.startswith("part")


def load_json(path: Path) -> Any:
    """One value, or the arrays on its lines."""
    if not last_bytes(path).rstrip().endswith((b"}", b"]")):
        raise UserError(f"{path} is truncated: its JSON does not end in a bracket.")
    try:
        if re.match(r"\[\s*[^\s\[][^\n]*\]\s*\n\s*\[", _top(path, 1 << 22)):
            return [json.loads(line) for line in lines(path) if line.strip()]
        with open_bytes(path) as file:
            return json.load(file)
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is not valid JSON: {error}.") from None


def is_node_link(content: Any) -> bool:
    return isinstance(content, dict) and "nodes" in content and bool({"links", "edges", "adjacency"} & content.keys())


def frame_of(content: Any, name: str, id_columns: int) -> Frame:
    """The table of pairs, or of nodes, that a JSON value holds."""
    if isinstance(content, list) or not content:
        return _rows(name, list(content))
    if isinstance(content.get("data"), list) and {"columns", "schema"} & content.keys():  # from pandas
        return _rows(name, content["data"], content.get("columns"))
    for key in ("edges", "links", "edge_index", "data") if id_columns == 2 else ("nodes", "data"):
        if isinstance(rows := content.get(key), list) and rows and isinstance(rows[0], list | dict):
            return _rows(name, rows)
    values = list(content.values())
    if all(isinstance(value, list) for value in values):
        if len(set(map(len, values))) == 1 and _names_columns(content, id_columns):
            return Frame.of_columns(name, content)
        if id_columns == 2:
            return neighbour_lists(name, content.items())
        return Frame.of_columns(name, {"id": content, "features": values}, indices=True)
    if all(isinstance(value, dict) for value in values):
        inner = dict.fromkeys(key for value in values for key in value)
        if _names_columns(content, id_columns) or (id_columns == 1 and len(content) < len(inner)):  # pandas's default
            columns = {column: [cells.get(row) for row in inner] for column, cells in content.items()}
            return Frame.of_columns(name, columns if _names_columns(content, id_columns) else {"id": inner} | columns)
        if id_columns == 1:
            return Frame.of_records(name, [{"id": node} | cells for node, cells in content.items()])
    elif id_columns == 1 and not any(isinstance(value, list | dict) for value in values):
        return Frame.of_columns(name, {"id": content, "value": values})
    raise UserError(f"{name} holds JSON of a shape that is no table. It may hold {_SHAPES}.")


def _names_columns(content: dict[str, Any], id_columns: int) -> bool:
    """Whether an object's keys are the names of columns, and not the ids of nodes."""
    if len(content) > 1000 or any(key.isdecimal() for key in content):
        return False
    if id_columns == 1:
        return any(named([key], IDS) == 0 or names_nodes(key) or names_ids(key) for key in content)
    return sum(map(sounds_like_a_name, content)) >= 2 or len(content) < min(5, *map(len, content.values()))


def _rows(name: str, rows: list[Any], header: list[Any] | None = None) -> Frame:
    if not rows:
        raise UserError(f"{name} holds no rows.")
    if all(isinstance(row, dict) for row in rows):
        return Frame.of_records(name, rows)
    rows = [row if isinstance(row, list) else [row] for row in rows]
    if len({len(row) for row in rows}) > 1:
        raise UserError(f"{name} has rows of unequal length. It may hold {_SHAPES}.")
    columns = rows if header is None and len(rows) == 2 < len(rows[0]) else list(zip(*rows))  # PyG's [2, edges]
    return Frame.of_columns(name, dict(zip(header or range(len(columns)), columns)), has_header=header is not None)
