"""What the names in a table's header mean."""

import re
from collections.abc import Iterable, Sequence

_words = str.split

# In order of preference.
SOURCES = _words("""
    source src from startid sourceid srcid fromid sourcenode sourcenodeid fromnode fromnodeid node1 u head follower
    followerid citing sender user userid
""")
TARGETS = _words("""
    target dst to endid targetid dstid toid targetnode targetnodeid tonode tonodeid node2 v tail destination dest
    followee followeeid followed cited receiver recipient item itemid movieid productid
""")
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


def sounds_like_a_name(cell: str) -> bool:
    """Whether a cell is made of the words that people call id columns by."""
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", cell)
    return (
        plain(cell) in _WORDS
        or (bool(words) and all(word.lower() in _WORDS for word in words))
        or (len(words) > 1 and words[-1].lower() == "id")
    )
