"""Find the authors' signs of the singular vectors, from one printed Lipschitz constant."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool

from uamp.certificates.lipschitz.global_constant import lipschitz_constant
from uamp.graphs.dataset import Dataset
from uamp.models.training.node_classifier import accuracies, train
from uamp.paper.metrics.published_radii import published_lipschitz
from uamp.paper.models.setup import GCNSize, with_signs
from uamp.paper.models.streams import paper_gcn, paper_split

COMPONENTS, TRAINING_SHARE, LEARNING_RATE = 5, 0.25, 1e-3  # The paper's, whatever the config says.
PROBE = 2, "tanh"  # The model whose training is least sensitive to rounding.
CANDIDATES = 3  # The nearest may be wrong, because a constant such as Texas's 84 is printed to two digits.
CONSTANT_TOLERANCE, ACCURACY_TOLERANCE = 0.07, 0.03


class Printed(NamedTuple):
    layers: int
    activation: str
    hidden: int
    epochs: int
    lipschitz: float
    test_accuracy: float


@dataclass(frozen=True)
class Trial:
    printed: Printed
    lipschitz: float
    test_accuracy: float

    @property
    def mismatch(self) -> float:
        return abs(self.lipschitz / self.printed.lipschitz - 1)

    @property
    def agrees(self) -> bool:
        accuracy_gap = abs(self.test_accuracy - self.printed.test_accuracy)
        return self.mismatch <= CONSTANT_TOLERANCE and accuracy_gap <= ACCURACY_TOLERANCE


def confirmed(trials: Iterable[Trial]) -> bool:
    """Whether all trials agree with the paper. ReLU is exempt: rounding alone can change its training."""
    return all(trial.agrees for trial in trials if trial.printed.activation != "relu")


def printed_models(dataset: str, accuracy: pd.DataFrame, radii: pd.DataFrame) -> list[Printed]:
    """A dataset's models as printed in the paper's tables of accuracy and radii."""
    rows = (
        accuracy[accuracy["dataset"] == dataset]
        .merge(radii.drop(columns="table"))[list(Printed._fields)]
        .drop_duplicates()
    )
    return [Printed(*row) for row in rows.astype({"hidden": int}).itertuples(index=False)]


def find_signs(data: Dataset, models: Sequence[Printed]) -> pd.DataFrame:
    training = paper_split(data.graph.num_nodes, TRAINING_SHARE)
    return search(
        cache(lambda signs, printed: _retrain(with_signs(data, signs), training, printed)),
        data.features.shape[1],
        models,
    )


def search(
    retrain: Callable[[str, Printed], Trial], features: int, models: Sequence[Printed]
) -> pd.DataFrame:
    """Rank all signs by the probe's constant, and check the nearest in turn against every model.

    The evidence has a row for each model of each candidate, up to the first one that is accepted.
    """
    (probe,) = (model for model in models if (model.layers, model.activation) == PROBE)
    ranked = sorted(map("".join, product("+-", repeat=features)), key=lambda s: retrain(s, probe).mismatch)
    rows = []
    for rank, signs in enumerate(ranked[:CANDIDATES], start=1):
        trials = [retrain(signs, model) for model in models]
        accepted = confirmed(trials)
        rows += [{"signs": signs, "rank": rank, "accepted": accepted, **_evidence(trial)} for trial in trials]
        if accepted:
            break
    return pd.DataFrame(rows)


def _retrain(data: Dataset, training: Bool[np.ndarray, " nodes"], printed: Printed) -> Trial:
    widths = GCNSize("", printed.layers, printed.hidden, printed.activation).widths(data)
    problem = data.graph, data.features, data.labels, training
    initial = paper_gcn(widths, printed.activation, synthetic=False)
    model = train(initial, *problem, epochs=printed.epochs, learning_rate=LEARNING_RATE)
    constant = published_lipschitz(model, lipschitz_constant(model, data.graph))
    return Trial(printed, constant, accuracies(model, *problem)["test_accuracy"])


def _evidence(trial: Trial) -> dict[str, object]:
    return {
        "layers": trial.printed.layers,
        "activation": trial.printed.activation,
        "lipschitz": trial.lipschitz,
        "lipschitz_paper": trial.printed.lipschitz,
        "test_accuracy": trial.test_accuracy,
        "test_accuracy_paper": trial.printed.test_accuracy,
        "agrees": trial.agrees,
    }
