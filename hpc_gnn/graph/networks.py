"""NetworkX's graphs and the files that it reads, as a table of edges and one of nodes."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from hpc_gnn.errors import UserError
from hpc_gnn.graph.frames import Frame
from hpc_gnn.graph.text import COMMENT, first_bytes, last_bytes, lines, open_bytes, plain_suffix, top_lines

# How files start that may have any ending.
_STARTS = {".graphml": rb"\s*(<.*)?<graphml", ".gexf": rb"\s*(<.*)?<gexf", ".net": rb"(\*network.*)?\*vertices"}
_WITH_ATTRIBUTES = re.compile(r"[^{]+([ ,;|\t])\{('.*)?\}\s*")  # a line of `write_edgelist`
_NUMPY_SCALAR = re.compile(r"np\.\w+\(([^()]*)\)")  # as NumPy 2 prints one
# Where Gephi or Pajek drew a node. A drawing is made from all edges, so it would give the held-out ones away.
_DRAWING = {"x", "y", "z", "size", "shape", "r", "g", "b"}


class Network(NamedTuple):
    edges: Frame
    nodes: Frame | None  # if they have attributes


def is_networkx(item: Any) -> bool:
    return hasattr(item, "is_multigraph") and hasattr(item, "adj")


def format_of(path: Path) -> str | None:
    """The usual ending of a file's format, if it is GraphML, GML, GEXF or Pajek's."""
    if (suffix := plain_suffix(path)) in (".graphml", ".gml", ".gexf"):
        return suffix
    top = first_bytes(path, 1024)
    return next((suffix for suffix, start in _STARTS.items() if re.match(start, top, re.DOTALL | re.IGNORECASE)), None)


def tables_of(network: Any, name: str, *, both_ways: bool) -> Network:
    """With `both_ways`, an edge without direction becomes two arcs."""
    edges = list((network.to_directed(as_view=True) if both_ways else network).edges(data=True))
    if not edges:
        raise UserError(f"{name} has no edges.")
    of_nodes, of_edges = (network.graph.get(f"{kind}_default", {}) for kind in ("node", "edge"))  # GraphML's
    edges = [(source, target, of_edges | attributes) for source, target, attributes in edges]
    nodes = [{"id": node} | _usable(of_nodes | attributes, {"id"}) for node, attributes in network.nodes(data=True)]
    lone = [node for node, degree in network.degree if not degree]
    described = Frame.of_records(f"the nodes of {name}", nodes) if any(len(node) > 1 for node in nodes) else None
    return Network(_edge_frame(name, edges).with_lone_nodes(lone), described)


def _edge_frame(name: str, edges: list[tuple[Any, Any, dict[str, Any]]]) -> Frame:
    # To NetworkX, an edge without a weight has the weight 1.
    default = {"weight": 1} if any("weight" in attributes for _, _, attributes in edges) else {}
    records = [
        {"source": source, "target": target} | default | _usable(attributes, {"source", "target"})
        for source, target, attributes in edges
    ]
    return Frame.of_records(name, records)


def _usable(attributes: dict[str, Any], taken: set[str]) -> dict[str, Any]:
    drawn = {"x", "y"} <= attributes.keys() and attributes.keys() & {"size", "shape"}
    left_out = taken | _DRAWING if drawn else taken
    return {key: value for key, value in attributes.items() if key not in left_out and not isinstance(value, dict)}


def read_network(path: Path, suffix: str) -> Any:
    """`suffix` is its `format_of`."""
    import networkx

    readers = {".graphml": networkx.read_graphml, ".gexf": networkx.read_gexf, ".net": networkx.read_pajek}
    ending = {".gml": "]", ".net": ""}.get(suffix, f"</{suffix[1:]}>")
    if ending.encode() not in last_bytes(path):
        raise UserError(f"{path} is truncated, or is no {suffix} file.")
    with open_bytes(path) as file:
        try:
            if suffix in readers:
                return readers[suffix](file)
            # Many published files repeat an edge, which NetworkX refuses unless the file says that it may.
            text = re.sub(
                r"\bgraph\s*\[(?!\s*multigraph)", "graph [ multigraph 1 ", file.read().decode("utf-8-sig"), count=1
            )
            return _named_by_labels(networkx.parse_gml(text, label=None))
        except (networkx.NetworkXError, SyntaxError, ValueError, KeyError, TypeError, AttributeError) as error:
            raise UserError(f"{path} is not a valid {suffix} file: {error}") from None


def _named_by_labels(network: Any) -> Any:
    """In GML the id is a running number, and the label is the node's name, if each has its own."""
    import networkx

    labels = networkx.get_node_attributes(network, "label")
    if len(set(labels.values())) < len(network):
        return network
    networkx.remove_node_attributes(network, "label")
    return networkx.relabel_nodes(network, labels)


def from_node_link(content: dict[str, Any], name: str) -> Any:
    import networkx

    try:
        if "adjacency" in content:
            return networkx.adjacency_graph(content)
        return networkx.node_link_graph(content, directed=True, edges="links" if "links" in content else "edges")
    except (networkx.NetworkXError, KeyError, TypeError, ValueError, AttributeError) as error:
        raise UserError(f"{name} is not valid node-link data: {type(error).__name__} {error}") from None


def edge_list_separator(path: Path) -> str | None:
    """If the file's rows end in Python's dicts, as NetworkX writes them."""
    first = next((line for line in top_lines(path) if not re.match(COMMENT, line)), "")
    match = _WITH_ATTRIBUTES.fullmatch(first)
    return match[1] if match else None


def read_edge_list(path: Path, separator: str) -> Frame:
    import networkx

    edges: list[tuple[Any, Any, dict[str, Any]]] = []
    place = 0

    class Recorder(networkx.Graph):
        """Keeps the rows in their order, with their direction and their repeats."""

        def add_edge(self, source: str, target: str, /, **attributes: Any) -> None:
            edges.append((source, target, attributes))

    def rows() -> Iterator[str]:
        nonlocal place
        for place, line in enumerate(lines(path), 1):  # noqa: B007
            if line.strip() and not re.match(COMMENT, line):
                count = len(edges)
                yield _NUMPY_SCALAR.sub(r"\1", line.strip())
                if len(edges) == count:
                    raise TypeError

    try:
        networkx.parse_edgelist(rows(), None, None if separator == " " else separator, Recorder)
    except TypeError, IndexError:
        raise UserError(f"{path}, line {place} is not two nodes and a dict, as in NetworkX's edge lists.") from None
    return _edge_frame(str(path), edges)
