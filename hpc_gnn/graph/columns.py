"""What the names in a table's header mean."""

import re
from collections.abc import Iterable, Sequence

from hpc_gnn.graph.kinds import names_nodes, words_of

_words = str.split

# The names of a column of sources and of its partner, in order of preference. Several partners have a bar between.
_PAIRS = [
    pair.split("/")
    for pair in _words("""
        source/target|destination|dest src/dst|dest from/to startid/endid sourceid/targetid srcid/dstid fromid/toid
        sourcenode/targetnode sourcenodeid/targetnodeid fromnode/tonode fromnodeid/tonodeid node1/node2 u/v head/tail
        follower/followee|followed followerid/followeeid citing/cited sender/receiver|recipient user/item
        userid/itemid|movieid|productid
    """)
]
SOURCES = [source for source, _ in _PAIRS]
TARGETS = [target for _, targets in _PAIRS for target in targets.split("|")]
TOTALS = ["total", "totals", "grandtotal", "sum"]  # what a spreadsheet calls its last row or column
RELATIONS = ["relation", "relationship", "rel", "predicate", "type", "edgetype", "relationtype", "interaction", "r"]
SPLITS = ["split", "subset", "set", "partition", "fold", "mask", "stage", "phase", "role", "dataset"]
IDS = ["id", "nodeid", "node", "nid", "vertex", "vertexid"]
WEIGHTS = ["weight", "weights", "edgeweight"]
TIMES = ["time", "timestamp", "date", "datetime", "createdat"]
ROW_NUMBERS = ["", "unnamed0"]  # pandas's index
_OTHERS = _words("""
    a b x y i j start end first second left right name index key ids nodes users account person member customer
    product movie book song page paper author friend follows following neighbor neighbour parent child origin
    protein gene drug entity subject object col column label class buyer seller caller callee
    payer payee voter candidate actor film artist track student course company employee site url link tag
""")
_WORDS = {*SOURCES, *TARGETS, *IDS, *WEIGHTS, *TIMES, *_OTHERS}


def plain(name: str) -> str:
    """A name without case, punctuation or neo4j's types: `movie:START_ID(Film)` is `startid`, `age:int` is `age`."""
    if field := re.fullmatch(r".*:((?:START_|END_)?ID)(\(.*\))?", name, re.IGNORECASE):
        name = field[1]
    return re.sub(r"[\W_]", "", re.sub(r"(?<=.):\w+(\[\])?$", "", name).casefold())


def id_space(name: str) -> str | None:
    """The kind of node that a neo4j header gives its ids."""
    match = re.search(r"_ID\((.*)\)$", name, re.IGNORECASE)
    return match[1] if match else None


def named(names: Sequence[str], candidates: Iterable[str]) -> int | None:
    """The column with the first of the candidate names that occurs."""
    found = [plain(name) for name in names]
    return next((found.index(candidate) for candidate in candidates if candidate in found), None)


def named_pair(names: Sequence[str]) -> list[int | None]:
    """The columns of sources and targets. Partners come first, since `target` beside `user` and `item` is a label."""
    for source, targets in _PAIRS:
        pair = [named(names, [source]), named(names, targets.split("|"))]
        if None not in pair:
            return pair
    return [named(names, SOURCES), named(names, TARGETS)]


def sounds_like_a_name(cell: str) -> bool:
    """Whether a cell is made of the words that people call id columns by."""
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", cell)
    return (
        plain(cell) in _WORDS
        or (names_nodes(cell) and not re.search(r"\d\d", cell) and len(words_of(cell)) <= 2 and " " not in cell)
        or (bool(words) and all(word.lower() in _WORDS for word in words))
        or (len(words) > 1 and words[-1].lower() == "id")
    )
