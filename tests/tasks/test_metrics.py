import numpy as np
import pytest
from hypothesis import given, strategies
from scipy import stats
from scipy.spatial import distance
from support import seeds

from hpc_gnn.tasks.metrics import class_counts, class_metrics, ranking_metrics


@given(seeds, strategies.integers(2, 1000))
def test_metrics_equal_brute_force(seed, levels):
    rng = np.random.default_rng(seed)
    positives, negatives = rng.integers(levels, size=60) + 1.0, rng.integers(levels, size=180) * 1.0
    metrics = ranking_metrics(positives, negatives)
    for k in 20, 50, 100:
        assert metrics[f"hits@{k}"] == np.mean(positives > np.sort(negatives)[-k])
    assert metrics["mrr"] == pytest.approx(np.mean([1 / (1 + np.sum(negatives >= score)) for score in positives]))
    assert metrics["auc"] == pytest.approx(stats.mannwhitneyu(positives, negatives).statistic / (60 * 180))


@pytest.mark.parametrize("pool", [10, 500])
@pytest.mark.parametrize(("positive", "negative"), [(1.0, 1.0), (np.nan, np.nan), (np.nan, 0.0), (0.0, np.nan)])
def test_a_constant_or_nan_scorer_is_no_better_than_chance(pool, positive, negative):
    metrics = ranking_metrics(np.full(30, positive), np.full(pool, negative))
    assert metrics["hits@100"] == 0 and metrics["auc"] <= 0.5 and metrics["mrr"] < 1 / pool


@given(seeds, strategies.booleans())
def test_class_metrics_equal_brute_force(seed, several):
    rng = np.random.default_rng(seed)
    logits, labels = (
        rng.standard_normal((50, 4)),
        rng.integers(2, size=(50, 4)) if several else rng.integers(4, size=50),
    )
    predicted, true = (logits > 0, labels > 0) if several else (np.eye(4)[logits.argmax(1)] > 0, np.eye(4)[labels] > 0)
    counts = class_counts(logits[:20], labels[:20]) + class_counts(logits[20:], labels[20:])
    metrics = class_metrics(counts, several_labels=several)
    assert metrics["accuracy"] == np.mean((predicted == true).all(axis=1))
    assert metrics["macro_f1"] == pytest.approx(np.mean([1 - distance.dice(p, t) for p, t in zip(predicted.T, true.T)]))
    assert not several or metrics["micro_f1"] == pytest.approx(1 - distance.dice(predicted.ravel(), true.ravel()))
