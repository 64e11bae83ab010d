"""Labels and node splits, from the values that users save."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from hpc_gnn.errors import UserError
from hpc_gnn.graph.split import TEST, TRAIN, UNUSED, VALID
from hpc_gnn.words import counted, listed

UNLABELLED = -1
ROLE_NAMES = dict.fromkeys(("train", "training"), TRAIN) | dict.fromkeys(("test", "testing"), TEST)
ROLE_NAMES |= dict.fromkeys(("val", "valid", "validation", "dev"), VALID)
_MISSING = {"na", "n/a", "#n/a", "#div/0!", "#value!", "#ref!", "<na>", "nan", "\\n", "null", "unknown", "?"}
_MISSING |= {"unlabelled", "unlabeled"}
_MANY_CLASSES = 20


class Labels(NamedTuple):
    values: np.ndarray  # as `Graph` holds them
    classes: np.ndarray  # their names
    notes: list[str]


class LabelRules(NamedTuple):
    unlabelled: Sequence[Any] | None = None  # the user's own list of values that mean unknown
    known: tuple[str, ...] = ()  # a trained model's classes, which stay classes however they are spelt

    def is_missing(self, text: str) -> bool:
        if text in self.known:
            return False
        words = _MISSING if self.unlabelled is None else {_folded(str(value)) for value in self.unlabelled}
        return not text or _folded(text) in words


def _folded(text: str) -> str:
    """Equal for `Yes` and `yes`, and for `1` and `1.0`."""
    return re.sub(r"^(-?\d+)\.0+$", r"\1", unicodedata.normalize("NFC", text.strip()).casefold())


def _plain(values: np.ndarray) -> np.ndarray:
    """Pandas hands over text, and numbers with gaps, as objects. None, NaN and its own NA are gaps."""
    if values.dtype.kind not in "OT" or values.ndim != 1:
        return values
    items = ["" if item is None or str(item) in ("nan", "<NA>") else item for item in values.tolist()]
    if all(isinstance(item, int | float | np.number) or item == "" for item in items):
        return np.array([np.nan if item == "" else item for item in items], float)
    return np.array(list(map(str, items)), str)


def checked_labels(values: np.ndarray, name: str, rules: LabelRules = LabelRules(), *, ask: bool = False) -> Labels:  # noqa: B008
    """A vector has a class per node, as whole numbers or text. A matrix has a 0 or 1 per node and label.

    In arrays, -1 marks what is unknown by convention. With `ask`, it is a question where it may well be a class.
    """
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    values = _plain(values)
    if values.dtype.kind in "US" and values.ndim == 1:
        labels = _from_text(np.char.strip(values.astype(str)), name, rules)
    elif values.dtype.kind in "biuf" and values.ndim == 1:
        labels = _from_numbers(values, name, rules, ask)
    elif values.dtype.kind in "biuf" and values.ndim == 2:
        return _from_matrix(values, name, rules)
    else:
        raise UserError(f"{name} holds {values.dtype} of shape {values.shape}. Labels are [nodes] or [nodes, labels].")
    if not rules.known and _are_amounts(labels, numeric=values.dtype.kind not in "US"):
        raise UserError(
            f"{name} has {len(labels.classes):,} different values in {np.count_nonzero(labels.values >= 0):,} labelled "
            "rows, so they are ids or amounts and not classes. Give other labels, or group the values into ranges."
        )
    return labels


def _are_amounts(labels: Labels, *, numeric: bool) -> bool:
    """Many values with hardly two rows each are, and so are numbers far apart of which many occur once."""
    sizes = np.bincount(labels.values[labels.values >= 0])
    if len(sizes) < _MANY_CLASSES:
        return len(sizes) >= 8 and bool(sizes.max() == 1)
    far_apart = numeric and int(labels.classes[-1]) - int(labels.classes[0]) > 4 * len(sizes)
    return bool(sizes.mean() < 2 or (far_apart and np.mean(sizes == 1) > 1 / 3))


def _from_text(texts: np.ndarray, name: str, rules: LabelRules) -> Labels:
    spellings, places, counts = np.unique(texts, return_inverse=True, return_counts=True)
    # Of spellings that differ only in case, a model's names the class, and else the commonest.
    chosen = {_folded(spelling): spelling for spelling in [*spellings[np.argsort(counts, stable=True)], *rules.known]}
    if rules.unlabelled is None and not any(map(str.isdecimal, chosen)):  # beside words, -1 is no class
        rules = LabelRules([*_MISSING, "-1"], rules.known)
    names = [
        None if rules.is_missing(spelling) else spelling if spelling in rules.known else str(chosen[_folded(spelling)])
        for spelling in spellings.tolist()
    ]
    merged = [f"{was} as {now}" for was, now in zip(spellings, names) if now not in (None, was)]
    notes = [f"Read the labels {listed(merged)}."] if merged else []
    labels = _numbered(spellings.tolist(), names, places, counts, name)
    return labels._replace(notes=notes + labels.notes)


def _from_numbers(values: np.ndarray, name: str, rules: LabelRules, ask: bool) -> Labels:
    numbers, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    spellings = ["" if np.isnan(n) else str(int(n)) if np.isfinite(n) and n % 1 == 0 else str(n) for n in numbers * 1]
    names = [None if rules.is_missing(spelling) else spelling for spelling in spellings]
    for spelling in filter(None, names):
        if not re.fullmatch(r"-?\d+", spelling):
            raise UserError(f"{name} has the label {spelling}, but classes are whole numbers or text, not amounts.")
    if rules.unlabelled is None and _minus_one_is_unknown([int(n) for n in names if n], name, rules.known, ask):
        names = [None if spelling == "-1" else spelling for spelling in names]
    return _numbered(spellings, names, places, counts, name)


def _minus_one_is_unknown(numbers: list[int], name: str, known: tuple[str, ...], ask: bool) -> bool:
    """`numbers` are the distinct labels, in ascending order."""
    if known or not numbers or numbers[0] >= 0:
        return "-1" not in known
    is_a_scale = numbers[0] < -1 and numbers[:3] == list(range(numbers[0], numbers[0] + 3))  # such as -2 to 2
    if numbers == [-1, 1] or is_a_scale:
        return False
    if numbers[0] < -1 or (ask and numbers == [-1, 0, 1]):
        raise UserError(
            f"{name} has the label {numbers[0]}. If it means unknown, give --unlabelled {numbers[0]}. "
            "If it is a class, give --unlabelled NA."
        )
    return True


def _numbered(
    spellings: list[str], names: list[str | None], places: np.ndarray, counts: np.ndarray, name: str
) -> Labels:
    """From the distinct `spellings`, with the class that each one names or None, and each row's place among them."""
    classes = {label: number for number, label in enumerate(dict.fromkeys(filter(None, names)))}
    table = np.array([UNLABELLED if label is None else classes[label] for label in names], np.int32)
    dropped = [place for place, label in enumerate(names) if label is None and spellings[place]]
    notes = []
    if dropped:
        words = listed([spellings[place] for place in dropped])
        rows = counted(int(counts[dropped].sum()), "row")
        notes.append(f"Left {rows} of {name} unlabelled, taking {words} to mean unknown. --unlabelled sets that list.")
    return Labels(table[places], np.array(list(classes), str), notes)


def _from_matrix(values: np.ndarray, name: str, rules: LabelRules) -> Labels:
    if rules.unlabelled is None and not (values == 0).any():
        values = np.where(values == -1, 0, values)  # without any 0, -1 is what says no
    known = (values == values) & (values != UNLABELLED)
    for wrong in values[known & (values != 0) & (values != 1)][:1]:
        raise UserError(f"{name} has the label {wrong}. Labels are 0 or 1 in a matrix, and -1 or NaN where unknown.")
    ones = values == 1
    if ones.sum(axis=1).max(initial=0) > 1:
        return Labels(np.where(known, ones, UNLABELLED).astype(np.int8), np.arange(values.shape[1]).astype(str), [])
    return _from_numbers(np.where(ones.any(axis=1), ones.argmax(axis=1), np.nan), name, LabelRules(), False)  # one-hot


def several_labels(items: np.ndarray, labels: Labels, count: int, known: tuple[str, ...]) -> Labels:
    """From one label for each mention of an item to a matrix with `count` rows. An item without any is unlabelled."""
    classes = list(dict.fromkeys([*known, *labels.classes.tolist()]))
    columns = np.array([classes.index(label) for label in labels.classes], int)
    given = labels.values != UNLABELLED
    matrix = np.full((count, len(classes)), UNLABELLED, np.int8)
    matrix[items[given]] = 0
    matrix[items[given], columns[labels.values[given]]] = 1
    return Labels(matrix, np.array(classes, str), labels.notes)


def checked_roles(values: np.ndarray, name: str) -> np.ndarray:
    """A role per node, from 0, 1, 2 and -1, or from "train", "valid", "test" and empty text."""
    values = _plain(values[:, 0] if values.shape[1:] == (1,) else values)
    if values.ndim != 1 or values.dtype.kind not in "USiuf":
        raise UserError(f"{name} holds {values.dtype} of shape {values.shape}. A split has one role per node.")
    kinds, places = np.unique(values, return_inverse=True)
    table = ROLE_NAMES | dict.fromkeys(("", "none", "unused", *_MISSING), UNUSED)
    table |= {str(role): role for role in (TRAIN, VALID, TEST, UNUSED)}
    words = [_folded(kind) for kind in kinds.astype(str).tolist()]
    for word in words:
        if word not in table:
            raise UserError(f"{name} has the role {word}. Use 0, 1, 2 or train, valid, test; -1 or '' for none.")
    return np.array([table[word] for word in words], np.int8)[places]
