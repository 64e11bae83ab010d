"""How well positives rank against a pool of negatives."""

import numpy as np

HITS = (20, 50, 100)


def ranking_metrics(positives: np.ndarray, negatives: np.ndarray) -> dict[str, float]:
    """Hits@K, MRR and AUC. A tie counts against the positive, except as one half in AUC, and so does any NaN.

    A hit beats the pool's K-th best negative, or its worst where the pool is smaller than K.
    """
    positives = np.sort(np.where(np.isnan(positives), -np.inf, positives))
    negatives = np.sort(np.where(np.isnan(negatives), np.inf, negatives))
    beaten = np.searchsorted(negatives, positives, "left")
    tied = np.searchsorted(negatives, positives, "right") - beaten
    ranks = 1 + len(negatives) - beaten
    metrics = {f"hits@{k}": float(np.mean(ranks <= min(k, len(negatives)))) for k in HITS}
    return metrics | {"mrr": float(np.mean(1 / ranks)), "auc": float(np.mean(beaten + tied / 2) / len(negatives))}
