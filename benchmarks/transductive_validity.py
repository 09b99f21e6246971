"""Count how often each transductive bound fails over random splits of small graphs, training included."""

import argparse
from dataclasses import replace

import numpy as np
import pandas as pd

from uamp.datasets.svd import reduce_features
from uamp.datasets.synthetic import planted_partition, synthetic_noise, toy_documents
from uamp.generalization.transductive.bounds import transductive_bounds
from uamp.graphs.dataset import Dataset
from uamp.models.architectures.gcn import initial_gcn
from uamp.noise.kinds import Noise, relative_noise

LABELLED_SHARE = 0.5


def cases() -> dict[str, tuple[Dataset, Noise]]:
    documents = toy_documents(seed=0)
    documents = replace(documents, features=reduce_features(documents.features, 5))
    groups = planted_partition(group_size=60, degree_within=4, degree_between=2, features=2, mean=0.3, seed=0)
    return {
        "documents, no noise": (documents, relative_noise(documents.features, 0)),
        "documents, 5% noise": (documents, relative_noise(documents.features, 0.05)),
        "two groups, coupled noise": (groups, synthetic_noise(2, sigma=0.25, rho=0.5, gamma=1)),
    }


def rows_over_splits(data: Dataset, noise: Noise, splits: int, delta: float, draws: int) -> pd.DataFrame:
    nodes, features = data.features.shape
    model = initial_gcn([features, 8, data.num_classes], "relu", seed=0)
    rng = np.random.default_rng(1)
    # The bounds hold for each number of labelled nodes, and a fixed number spares JAX a compilation a split.
    masks = (rng.permutation(nodes) < LABELLED_SHARE * nodes for _ in range(splits))
    return pd.DataFrame(
        transductive_bounds(
            model, data, noise, mask, epochs=200, learning_rate=0.01, delta=delta, draws=draws, seed=seed
        )
        for seed, mask in enumerate(masks)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--splits", type=int, default=200)
    parser.add_argument("--delta", type=float, default=0.05)
    parser.add_argument("--draws", type=int, default=300)
    args = parser.parse_args()
    print(f"{args.splits} splits; delta allows {args.delta * args.splits:g} failures on average")
    for case, (data, noise) in cases().items():
        rows = rows_over_splits(data, noise, args.splits, args.delta, args.draws)
        for name in ("holdout", "pac_bayes", "better"):
            errors = rows[f"{name}_test_error"]
            gaps = rows[f"{name}_bound"] - errors
            print(
                f"{case:26} {name:10} failures {(gaps < 0).sum():3}  "
                f"mean test error {errors.mean():.3f}  mean gap {gaps.mean():.3f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
