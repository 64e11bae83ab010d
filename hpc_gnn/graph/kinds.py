"""What kind of thing a column's name stands for, and so whether two columns name the same nodes."""

import re
from enum import Enum

_split = str.split

# People in general. Two of these words may or may not mean the same people.
_PEOPLE = set(
    _split("""
    user person people member account customer client visitor shopper viewer listener reader reviewer rater author
    player employee researcher scientist developer subscriber consumer profile
    """)
)
_THINGS = set(
    _split("""
    item product movie film book song track album artist playlist game app video show anime series recipe restaurant
    business shop store merchant vendor venue hotel place location city country airport station page site url domain
    post article news paper patent document doc thread topic tag hashtag keyword word term category genre group
    community subreddit forum channel club team company employer organisation organization institution school course
    job skill project repo repository package question answer problem exercise joke image photo ad campaign device card
    ip basket session drug compound chemical ligand protein gene mirna disease diagnosis symptom phenotype pathway
    enzyme metabolite patient doctor student teacher actor director writer bill plant pollinator host ingredient
    beer wine brand listing poi tweet
    """)
)
# Parts that people play towards each other.
_PERSONAL_ROLES = set(
    _split("""
    friend follower followee following followed sender receiver recipient caller callee buyer seller payer payee voter
    candidate manager boss supervisor mentor mentee advisor advisee winner loser opponent contact coauthor colleague
    collaborator partner spouse referrer inviter invitee trustor truster trustee owner lender borrower counterparty
    beneficiary mention ego alter
    """)
)
# Parts that a node of any kind can play.
_ROLES = set(
    _split("""
    source target src dst from to start end origin destination dest head tail parent child neighbor neighbour node
    vertex link cite citing cited citation reference ref dependency similar related next previous prev left right
    first second other subject object entity regulator tf interactor bait prey predator in out peer
    """)
)
_SYNONYMS = {"cust": "customer", "uid": "user", "usr": "user", "sku": "item", "asin": "item", "iid": "item"}
_SYNONYMS |= {"isbn": "book", "film": "movie", "product": "item", "song": "track", "repository": "repo"}
_HAVE_TARGETS = {"drug", "compound", "chemical", "ligand", "mirna"}  # in biology, a target is a protein or a gene
_PLAY_ROLES = {"student", "team", "company", "club", "artist", "actor", "channel", "doctor", "country"}  # as people do
_DOCUMENTS = {"page", "url", "site", "article", "paper", "document", "doc", "post", "thread", "tweet"}
_ID_WORDS = {"id", "ids", "idx", "index", "key", "name", "title", "no", "nr", "num", "number", "code", "uuid", "symbol"}
_KNOWN = _PEOPLE | _THINGS | _PERSONAL_ROLES | _ROLES | set(_SYNONYMS)


class Kinds(Enum):
    ONE = "one"
    TWO = "two"
    UNCLEAR = "unclear"


def words_of(name: str) -> list[str]:
    """`fromUserID` and `from_userid` both give from, user and id."""
    words: list[str] = []
    for word in map(str.lower, re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name.replace("miRNA", "mirna"))):
        joined = re.fullmatch(r"(.{3,}?)(id|name)", word)
        words += joined.groups() if joined and joined[1] in _KNOWN else [word]
    return [word[:-1] if word not in _KNOWN and word.removesuffix("s") in _KNOWN else word for word in words]


def _stem(name: str) -> list[str]:
    return [word for word in words_of(name) if word not in _ID_WORDS and len(word) > 1]


def kind_of(name: str) -> str | None:
    """The known word that says what a column's nodes are, or else what part they play."""
    words = [_SYNONYMS.get(word, word) for word in _stem(name)]
    nouns = [word for word in words if word in _PEOPLE | _THINGS]
    roles = [word for word in words if word in _PERSONAL_ROLES | _ROLES]
    return next(reversed(nouns or roles), None)


def names_nodes(name: str) -> bool:
    """Whether a name is that of a column of nodes, such as `book_id`, and not of something about them: `book_age`."""
    stem = _stem(name)
    return bool(stem) and stem[-1] in _KNOWN


def kinds_of(first: str, second: str) -> Kinds:
    """Whether columns of these names hold one kind of node or two."""
    kinds = {kind_of(first), kind_of(second)}
    stems = _stem(first), _stem(second)
    if "target" in kinds and kinds & _HAVE_TARGETS:
        return Kinds.TWO
    if stems[0] == stems[1] or not all(stems) or kinds & _ROLES:
        return Kinds.ONE
    if None in kinds:
        unknown = [stem for name, stem in zip((first, second), stems) if kind_of(name) is None]
        if any(word.endswith(("ed", "ee", "ing")) for stem in unknown for word in stem):  # blocked, following
            return Kinds.ONE
        both_are_ids = all(_ID_WORDS.intersection(words_of(name)) for name in (first, second))
        return Kinds.UNCLEAR if len(kinds) == 2 or both_are_ids else Kinds.ONE
    if len(kinds) == 1 or (kinds & _PERSONAL_ROLES and not kinds & (_THINGS - _PLAY_ROLES)):
        return Kinds.ONE
    return Kinds.UNCLEAR if kinds <= _PEOPLE or kinds <= _DOCUMENTS else Kinds.TWO
