"""Ranking metrics for links, and the loss and metrics for classes."""

import numpy as np
from scipy.special import logsumexp
from torch import Tensor
from torch.nn import functional

from hpc_gnn.graph.labels import UNLABELLED

HITS = (20, 50, 100)


def ranking_metrics(positives: np.ndarray, negatives: np.ndarray) -> dict[str, float]:
    """Hits@K, MRR and AUC. A tie counts against the positive, except as one half in AUC, and so does any NaN.

    A hit beats the pool's K-th best negative, or its worst where the pool is smaller than K. Hits@1% takes a
    hundredth of the pool for K.
    """
    positives = np.sort(np.where(np.isnan(positives), -np.inf, positives))
    negatives = np.sort(np.where(np.isnan(negatives), np.inf, negatives))
    beaten = np.searchsorted(negatives, positives, "left")
    tied = np.searchsorted(negatives, positives, "right") - beaten
    ranks = 1 + len(negatives) - beaten
    metrics = {f"hits@{k}": float(np.mean(ranks <= min(k, len(negatives)))) for k in HITS}
    metrics["hits@1%"] = float(np.mean(ranks <= max(1, len(negatives) // 100)))
    return metrics | {"mrr": float(np.mean(1 / ranks)), "auc": float(np.mean(beaten + tied / 2) / len(negatives))}


def class_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """The sum of the cross-entropies."""
    if labels.ndim == 1:
        # On the transpose, torch's softmax vectorises across rows, which is far faster for few classes.
        return -logits.float().T.contiguous().log_softmax(0).gather(0, labels.long()[None]).sum()
    known = (labels != UNLABELLED).float()
    return functional.binary_cross_entropy_with_logits(logits.float(), labels * known, known, reduction="sum")


def class_counts(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Counts that add up over ranks: [hits, predicted, true] by class, then [right, all, 0] by node."""
    valid = ~np.isnan(logits).any(axis=1)
    if labels.ndim == 1:
        predicted = logits.argmax(axis=1)
        right = valid & (predicted == labels)
        counts = [np.bincount(chosen, minlength=logits.shape[1]) for chosen in (labels[right], predicted, labels)]
    else:
        said, true = (logits > 0) & (labels >= 0), labels > 0
        right = valid & (said == true).all(axis=1)
        counts = [chosen.sum(axis=0) for chosen in (said & true, said, true)]
    return np.ascontiguousarray(np.column_stack([counts, [right.sum(), len(labels), 0]]), np.int64)


def class_auc(logits: np.ndarray, labels: np.ndarray) -> float:
    """The mean ROC-AUC of each class or label against the rest, over those that occur; 0.5 if none does."""
    if labels.ndim == 1:
        logits, labels = (
            logits - logsumexp(logits.astype(np.float64), axis=1, keepdims=True),
            np.eye(logits.shape[1])[labels],
        )
    sides = [(scores[truth == 1], scores[truth == 0]) for scores, truth in zip(logits.T, labels.T)]
    return float(np.mean([ranking_metrics(*pair)["auc"] for pair in sides if all(map(len, pair))] or [0.5]))


def class_metrics(counts: np.ndarray, *, several_labels: bool) -> dict[str, float]:
    """With several labels, `accuracy` is the share of nodes that have all their known labels right."""
    hits, mentions = counts[0, :-1], counts[1, :-1] + counts[2, :-1]
    micro = {"micro_f1": float(2 * hits.sum() / max(1, mentions.sum()))} if several_labels else {}
    macro = float((2 * hits / np.maximum(1, mentions)).sum() / max(1, np.count_nonzero(mentions)))
    return {"accuracy": float(counts[0, -1] / counts[1, -1]), **micro, "macro_f1": macro}
