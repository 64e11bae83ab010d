"""Holding out labelled nodes or graphs, so that each class is in each role."""

from typing import Any, NamedTuple

import numpy as np

from hpc_gnn.errors import UserError
from hpc_gnn.graph.split import HELD_OUT, TEST, TRAIN, UNUSED, VALID, inherit


class Shares(NamedTuple):
    valid: float
    test: float
    folds: int = 0  # if not 0, the test is the fold numbered `fold`, from 1
    fold: int = 0


def labelled_roles(
    labelled: Any, noun: str, given: np.ndarray | None, shares: Shares, seed: int, inherited: np.ndarray | None
) -> np.ndarray:
    """For a graph's nodes or a collection's graphs: the `given` roles, or ones drawn. The unlabelled get none."""
    if len(labelled.classes) < 2:
        raise UserError("the labels name fewer than two classes. Note that --unlabelled says which values are none.")
    known = (labelled.labels >= 0).reshape(len(labelled.labels), -1).any(axis=1)
    labels, rng = labelled.labels[known], np.random.default_rng(seed)
    roles = np.full(len(known), UNUSED, np.int8)
    if given is None:
        _check_folds(labels, noun, shares.folds)
        roles[known] = stratified_roles(labels, noun, shares, rng)
    else:
        roles[known] = _with_validation(given[known], labels, noun, shares.valid, rng)
    roles = inherit(roles, inherited, keep_held_out=given is None)
    tested = labelled.labels[roles == TEST]
    if given is None and not shares.folds and labels.ndim == 1 and tested.min() == tested.max():
        raise UserError(
            f"all {noun} that the test can have are of the class {labelled.classes[tested[0]]}, so one constant "
            f"answer would score 1. Label more {noun} of the other classes."
        )
    return roles


def _check_folds(labels: np.ndarray, noun: str, folds: int) -> None:
    """Each fold must be able to hold two classes, unless the folds are of one item each or nearly."""
    if labels.ndim == 1 and (others := len(labels) - np.bincount(labels).max()) < folds <= len(labels) / 4:
        raise UserError(
            f"only {others} {noun} are not of the commonest class, so one constant answer would score 1 on some of "
            f"the {folds} folds. Use fewer folds, or label more {noun} of the other classes."
        )


def _with_validation(
    roles: np.ndarray, labels: np.ndarray, noun: str, share: float, rng: np.random.Generator
) -> np.ndarray:
    """A given split that has only training and test items gets its validation items from the first."""
    if VALID not in roles and np.count_nonzero(roles == TRAIN) > 1:
        order = _by_class(labels, rng)
        training = order[roles[order] == TRAIN]
        roles[_spread(training, share * len(training), spared=1)] = VALID
        _share_rare_classes(roles, labels, order, [VALID])
    for name, role in {"train": TRAIN, **HELD_OUT}.items():
        if role not in roles:
            raise UserError(f"the given split has no labelled {name} {noun}. Mend it, or use --split random.")
    return roles


def stratified_roles(labels: np.ndarray, noun: str, shares: Shares, rng: np.random.Generator) -> np.ndarray:
    """Each class is spread evenly over the roles."""
    if len(labels) < max(3, shares.folds + 2):
        raise UserError(f"there are {len(labels)} labelled {noun}, too few to split in that way.")
    order, roles = _by_class(labels, rng), np.full(len(labels), TRAIN, np.int8)
    if shares.folds:
        roles[order[shares.fold - 1 :: shares.folds]] = TEST
    else:
        roles[_spread(order, shares.test * len(labels), spared=2)] = TEST
    roles[_spread(order[roles[order] == TRAIN], shares.valid * len(labels), spared=1)] = VALID
    _share_rare_classes(roles, labels, order, [VALID] if shares.folds else [TEST, VALID])
    return roles


def _by_class(labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The items by class, or by their first label, and at random within that."""
    order = rng.permutation(len(labels))
    return order[np.argsort(labels[order] if labels.ndim == 1 else labels[order, 0], kind="stable")]


def _spread(among: np.ndarray, wanted: float, spared: int) -> np.ndarray:
    """About so many at even steps, but at least one, and not the last few that are `spared`."""
    count = min(max(1, round(wanted)), len(among) - spared)
    return among[((np.arange(count) + 0.5) * len(among) / count).astype(int)]


def _share_rare_classes(roles: np.ndarray, labels: np.ndarray, order: np.ndarray, drawn: list[int]) -> None:
    """Even steps can miss a rare class. While its members last, training gets one and then each `drawn` role."""
    if labels.ndim == 1:
        classes = np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)
    else:
        classes = [order[column[order] == 1] for column in labels.T]
    wanted = [TRAIN, *drawn]
    for members in sorted(classes, key=len):
        members = members[np.isin(roles[members], wanted)]
        for rank, role in enumerate(wanted):
            counts = np.bincount(roles[members], minlength=3)
            donors = [other for other in wanted if counts[other] > 1] or [
                other for other in wanted[rank:] if counts[other]
            ]
            if not counts[role] and donors:
                member = members[roles[members] == donors[0]][0]
                was, roles[member] = roles[member], role
                if was not in roles:  # it was that role's only item
                    roles[order[roles[order] == TRAIN][np.count_nonzero(roles == TRAIN) // 2]] = was
