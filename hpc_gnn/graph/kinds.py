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
    beer wine brand listing poi tweet subject title feed building startup investor hospital medication stock event
    music department cell microbe herb lncrna circrna attraction pet insect parasite streamer major program module toy
    interest activity language service offer coupon fund asset
    """)
)
# Parts that people play towards each other.
_PERSONAL_ROLES = set(
    _split("""
    friend follower followee following followed buyer seller payer payee voter manager boss supervisor mentor mentee
    advisor advisee coauthor colleague collaborator spouse inviter invitee trustor truster trustee owner lender borrower
    beneficiary
    """)
)
# Parts that people play, and that some things can play too.
_LOOSE_ROLES = set(
    _split("""
    sender receiver recipient caller callee candidate winner loser opponent contact partner referrer counterparty
    mention supplier
    """)
)
# Parts that a node of any kind can play.
_ROLES = set(
    _split("""
    source target src dst from to start end origin destination dest head tail parent child neighbor neighbour node
    vertex cite citing cited citation reference ref dependency similar related next previous prev left right
    first second other regulator tf interactor bait prey predator in out peer ego alter who whom
    home away exporter importer reporter subsidiary competitor synonym require retweet reply father mother superclass
    recommendation
    """)
)
_VAGUE = {"object", "entity", "link"}  # each may be the other column's kind or another
_USUAL_PAIRS = {("subject", "object"): False, ("page", "link"): False, ("url", "link"): False, ("u", "i"): True}
_SYNONYMS = {"cust": "customer", "uid": "user", "usr": "user", "sku": "item", "asin": "item", "iid": "item"}
_SYNONYMS |= {"isbn": "book", "film": "movie", "product": "item", "song": "track", "repository": "repo"}
_HAVE_TARGETS = {"drug", "compound", "chemical", "ligand", "mirna"}  # in biology, a target is a protein or a gene
_PLAY_ROLES = {"student", "team", "company", "club", "artist", "actor", "channel", "doctor", "country"}  # as people do
_DOCUMENTS = {"page", "url", "site", "article", "paper", "document", "doc", "post", "thread", "tweet"}
_ID_WORDS = {"id", "ids", "idx", "index", "key", "name", "no", "nr", "num", "number", "code", "uuid", "symbol"}
_KNOWN = _PEOPLE | _THINGS | _PERSONAL_ROLES | _LOOSE_ROLES | _ROLES | _VAGUE | set(_SYNONYMS)


class Kinds(Enum):
    ONE = "one"
    TWO = "two"
    UNCLEAR = "unclear"


def words_of(name: str) -> list[str]:
    """`fromUserID` and `from_userid` both give from, user and id."""
    words: list[str] = []
    for word in map(str.lower, re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", re.sub("(?<=[a-z])RNA", "rna", name))):
        joined = re.fullmatch(r"(.{3,}?)(id|name)", word)
        words += joined.groups() if joined and joined[1] in _KNOWN else [word]
    return list(map(_singular, words))


def _singular(word: str) -> str:
    forms = word, word.removesuffix("s"), re.sub("ies$", "y", word)
    return next((form for form in forms if form in _KNOWN), word)


def _stem(name: str) -> list[str]:
    words = [word for word in words_of(name) if word not in _ID_WORDS and len(word) > 1]
    return words[:-1] if words[1:] and words[-1] == "title" else words


def kind_of(name: str) -> str | None:
    """The known word that says what a column's nodes are, or else what part they play."""
    words = [_SYNONYMS.get(word, word) for word in _stem(name)]
    nouns = [word for word in words if word in _PEOPLE | _THINGS]
    roles = [word for word in words if word in _KNOWN]
    return next(reversed(nouns or roles), None)


def names_nodes(name: str) -> bool:
    """Whether a name is that of a column of nodes, such as `book_id`, and not of something about them: `book_age`."""
    stem = _stem(name)
    return bool(stem) and stem[-1] in _KNOWN


def names_ids(name: str) -> bool:
    """Such as `shelf_id`, whatever a shelf is."""
    return words_of(name)[1:][-1:] == ["id"]


def describes(name: str, other: str) -> bool:
    """Whether a column only spells out the `other`, as `gene_symbol` does `gene_id`."""
    spelt_out = words_of(name)[-1:] in (["name"], ["symbol"], ["title"])
    same_digits = re.sub(r"\D", "", name) == re.sub(r"\D", "", other)
    return spelt_out and same_digits and words_of(other) in (words_of(name)[:-1], [*words_of(name)[:-1], "id"])


def kinds_of(first: str, second: str) -> Kinds:
    """Whether columns of these names hold one kind of node or two."""
    kinds, stems = {kind_of(first), kind_of(second)}, (_stem(first), _stem(second))
    pair = kind_of(first) or first.lower(), kind_of(second) or second.lower()
    if pair in _USUAL_PAIRS:
        return Kinds.TWO if _USUAL_PAIRS[pair] else Kinds.ONE
    if "target" in kinds and kinds & _HAVE_TARGETS:
        return Kinds.TWO
    if stems[0] == stems[1] or not all(stems) or kinds & _ROLES:
        return Kinds.ONE
    if None in kinds:  # `blocked` and `grantee` are roles
        unknown = [word for name, stem in zip((first, second), stems) if kind_of(name) is None for word in stem]
        return Kinds.ONE if any(re.fullmatch(r"...+(?<!e)e[de]", word) for word in unknown) else Kinds.UNCLEAR
    things = kinds & (_THINGS - _PLAY_ROLES)
    if len(kinds) == 1 or (kinds & (_PERSONAL_ROLES | _LOOSE_ROLES) and not things):
        return Kinds.ONE
    alike = kinds <= _PEOPLE or kinds <= _DOCUMENTS
    return Kinds.UNCLEAR if alike or kinds & (_LOOSE_ROLES | _VAGUE) else Kinds.TWO
