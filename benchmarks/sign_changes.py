"""Whether changed signs of the features explain the printed bounds of a graph's SGCs.

The two-layer model's left side and M choose the signs. The three-layer model's must then agree too.
"""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from _common import ROOT, options, workflow_files
from uamp.generalization.inductive.losses import draw_losses, largest_w1
from uamp.generalization.inductive.task import InductiveTask
from uamp.io.artifacts import load_arrays
from uamp.io.models.files import read_model
from uamp.io.stored_data import load_dataset, load_noise
from uamp.models.training.node_classifier import train
from uamp.noise.kinds import whole_distribution
from uamp.paper.models.setup import with_signs
from uamp.paper.models.streams import paper_sgc

DRAWS = 20
CHOICE = ["edges", "changed", "signs"]


def trials(dataset: str, mirror: str, *, retrain: bool) -> Iterator[dict[str, Any]]:
    files = workflow_files([f"{dataset}/{name}.npz" for name in ("dataset", "noise", "split")], mirror)
    data, training = load_dataset(files[0]), load_arrays(files[2])["training"]
    noise, features = (
        whole_distribution(load_noise(files[1]), data.graph, data.features),
        data.features.shape[1],
    )
    for layers, edgeless in product((2, 3), (False, True)):
        name = f"{dataset}/sgc-{layers}-linear{'-edgeless' * edgeless}/model.safetensors"
        trained, record = read_model(*workflow_files([name], mirror))
        schedule = {key: record["settings"][key] for key in ("epochs", "learning_rate")}
        for signs in map("".join, product("+-", repeat=features)):
            task = InductiveTask.of(with_signs(data, signs), training, edgeless=edgeless)
            fitted, models = task.fitted.data, {"after training": trained}
            if retrain:
                initial = paper_sgc(features, data.num_classes, hops=layers, activation=None)
                problem = fitted.graph, fitted.features, fitted.labels, training
                models["before"] = train(initial, *problem, **schedule)
            for changed, model in models.items():
                rng = np.random.default_rng(0)
                whole, own = (draw_losses(model, each, noise, DRAWS, rng) for each in (*task.graphs, fitted))
                sides = {"lhs": largest_w1(own[training], whole[~training]), "M": largest_w1(whole, whole)}
                yield {"edges": not edgeless, "changed": changed, "signs": signs, "layers": layers} | sides


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--dataset", default="squirrel")
    parser.add_argument("--retrain", action="store_true", help="also change the signs before training")
    given = parser.parse_args()
    paper = pd.read_csv(ROOT / "workflow/resources/paper/bounds.csv").query("dataset == @given.dataset")
    table = pd.DataFrame(trials(given.dataset, given.mirror, retrain=given.retrain))
    ratios = table.pivot(index=CHOICE, columns="layers") / paper.set_index("layers")[["lhs", "M"]].unstack()
    misses = (ratios - 1).abs()
    nearest = misses.xs(2, level="layers", axis="columns").max(axis="columns").nsmallest(5).index
    print(
        f"Over the printed values, for the best 5 of {len(ratios)} choices:\n{ratios.loc[nearest].round(3)}"
    )
    print(f"The best choice for all four values is off by {misses.max(axis='columns').min():.1%}.")


if __name__ == "__main__":
    main()
