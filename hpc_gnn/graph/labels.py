"""Node labels and node splits, from the arrays that users save."""

import numpy as np

from hpc_gnn.errors import UserError
from hpc_gnn.graph.split import TEST, TRAIN, UNUSED, VALID

UNLABELLED = -1
_ROLE_NAMES = {"train": TRAIN, "training": TRAIN, "val": VALID, "valid": VALID, "validation": VALID, "test": TEST}


def _plain(values: np.ndarray) -> np.ndarray:
    """Text comes from pandas as objects, with None or NaN where it is missing."""
    if values.dtype != object or values.ndim != 1:
        return values
    return np.array(["" if value is None or value != value else str(value) for value in values.tolist()], str)


def checked_labels(values: np.ndarray, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Labels as `Graph` holds them, and the classes' names.

    A vector has a class per node, as whole numbers or text. A matrix has a 0 or 1 per node and label. -1, NaN and
    empty text mark what is unknown.
    """
    values = _plain(values)
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.dtype.kind in "US" and values.ndim == 1:
        values = np.char.strip(values.astype(str))
        known = values != ""
    elif values.dtype.kind in "biuf" and values.ndim in (1, 2):
        known = (values == values) & (values != UNLABELLED)
        given = values[known]
        allowed = (
            np.isfinite(given) & (given >= 0) & (given == np.floor(given))
            if values.ndim == 1
            else np.isin(given, (0, 1))
        )
        if not allowed.all():
            rule = "whole numbers from 0" if values.ndim == 1 else "0 or 1 in a matrix"
            raise UserError(
                f"{name} has the label {given[~allowed][0]}. Labels are {rule}, and -1 or NaN where unknown."
            )
        values = np.where(known, values, 0).astype(np.int64)
    else:
        raise UserError(f"{name} holds {values.dtype} of shape {values.shape}. Labels are [nodes] or [nodes, labels].")
    if values.ndim == 2:
        if values.sum(axis=1).max(initial=0) > 1:
            return np.where(known, values, UNLABELLED).astype(np.int8), np.arange(values.shape[1]).astype(str)
        values, known = values.argmax(axis=1), values.any(axis=1)  # one-hot rows
    classes, places = np.unique(values[known], return_inverse=True)
    labels = np.full(len(values), UNLABELLED, np.int32)
    labels[known] = places
    return labels, classes.astype(str)


def checked_roles(values: np.ndarray, name: str) -> np.ndarray:
    """A role per node, from 0, 1, 2 and -1, or from "train", "valid", "test" and empty text."""
    values = _plain(values)
    text = values.dtype.kind in "US"
    if values.ndim != 1 or not (text or values.dtype.kind in "iuf"):
        raise UserError(f"{name} holds {values.dtype} of shape {values.shape}. A split has one role per node.")
    kinds, places = np.unique(np.char.lower(np.char.strip(values.astype(str))) if text else values, return_inverse=True)
    table: dict[object, int] = {**_ROLE_NAMES, "": UNUSED} | {role: role for role in (TRAIN, VALID, TEST, UNUSED)}
    for kind in kinds.tolist():
        if kind not in table:
            raise UserError(f"{name} has the role {kind!r}. Use 0, 1, 2 or train, valid, test; -1 or '' for none.")
    return np.array([table[kind] for kind in kinds.tolist()], np.int8)[places]
