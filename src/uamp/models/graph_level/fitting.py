"""`uamp.train_classifier` and `uamp.cross_validate`."""

from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np
from jaxtyping import Float, Int

from uamp._util.checks import check_count, check_positive
from uamp._util.frames import Rows, frame
from uamp._util.seeds import derive_seed
from uamp.errors import UampError
from uamp.graphs.graph_dataset import GraphDataset
from uamp.models.graph_level.classifier import Classifier, GraphClassifier, check_classifier
from uamp.models.graph_level.training import after_each_epoch

if TYPE_CHECKING:
    from pandas import DataFrame


def train_classifier(
    model: Classifier,
    data: GraphDataset,
    *,
    epochs: int = 50,
    learning_rate: float = 0.01,
    batch_size: int = 32,
    halve_every: int | None = None,
    seed: int = 0,
) -> Classifier:
    """A copy of `model`, trained by Adam on the cross-entropy.

    With `halve_every`, the learning rate is halved each time that so many epochs have passed.
    """
    _check(model, data, epochs, learning_rate, batch_size, halve_every, seed)
    return next(
        islice(after_each_epoch(model, data, learning_rate, batch_size, halve_every, seed), epochs - 1, None)
    )


@dataclass(frozen=True, eq=False, repr=False)
class CrossValidation(Rows):
    """The accuracies that `cross_validate` measured."""

    test_curves: Float[np.ndarray, "folds epochs"]
    """(folds, epochs), the test accuracy after each epoch."""
    validation_curves: Float[np.ndarray, "folds epochs"] | None = None
    """The same on the validation folds, or None without validation."""

    @property
    def epochs(self) -> Int[np.ndarray, " folds"]:
        """The chosen epoch of each fold, from 1. Without validation, the test folds choose it together."""
        if self.validation_curves is None:
            return np.full(len(self.test_curves), self.test_curves.mean(axis=0).argmax() + 1)
        return self.validation_curves.argmax(axis=1) + 1

    @property
    def accuracies(self) -> Float[np.ndarray, " folds"]:
        """Each fold's test accuracy at its chosen epoch."""
        return self.test_curves[np.arange(len(self.test_curves)), self.epochs - 1]

    def to_frame(self) -> "DataFrame":
        """A row for each fold: `fold`, the chosen `epoch`, and its test `accuracy`."""
        return frame({"fold": range(len(self.epochs)), "epoch": self.epochs, "accuracy": self.accuracies})

    def _heading(self) -> str:
        return f"Cross-validation: mean accuracy {self.accuracies.mean():.3f}"


def cross_validate(
    model: GraphClassifier,
    data: GraphDataset,
    *,
    folds: int = 10,
    validation: bool = True,
    epochs: int = 50,
    learning_rate: float = 0.01,
    batch_size: int = 32,
    halve_every: int | None = None,
    seed: int = 0,
) -> CrossValidation:
    """Train from `model` once for each stratified fold, as `train_classifier` does, for a `CrossValidation`.

    With `validation`, the next fold is held out too, and chooses the epoch. Without, the test folds choose
    it, as in GIN's published protocol, and that flatters the accuracy.
    """
    _check(model, data, epochs, learning_rate, batch_size, halve_every, seed)
    check_count(folds, "folds", minimum=3 if validation else 2)
    if folds > len(data):
        raise UampError(f"{len(data)} graphs are too few for {folds} folds")
    fold_of, curves = stratified_folds(data.labels, folds, seed=seed), []
    for fold in range(folds):
        unseen = [fold, (fold + 1) % folds] if validation else [fold]
        training, held_out = data[~np.isin(fold_of, unseen)], [data[fold_of == other] for other in unseen]
        models = after_each_epoch(
            model, training, learning_rate, batch_size, halve_every, derive_seed(seed, fold)
        )
        curves.append([[accuracy(trained, part) for part in held_out] for trained in islice(models, epochs)])
    test, *others = np.moveaxis(np.array(curves), -1, 0)
    return CrossValidation(test, others[0] if validation else None)


def stratified_folds(
    labels: Int[np.ndarray, " graphs"], folds: int, *, seed: int
) -> Int[np.ndarray, " graphs"]:
    """Each class is shuffled, and dealt out in turn."""
    order = np.lexsort([np.random.default_rng(seed).random(len(labels)), labels])
    return order.argsort() % folds


def accuracy(model: GraphClassifier, data: GraphDataset) -> float:
    return float(np.mean(model(data).argmax(axis=1) == data.labels))


def _check(
    model: GraphClassifier,
    data: GraphDataset,
    epochs: int,
    learning_rate: float,
    batch_size: int,
    halve_every: int | None,
    seed: int,
) -> None:
    check_classifier(model)
    model.check_data(data, labelled=True)
    check_positive(learning_rate, "learning_rate")
    check_count(epochs, "epochs", minimum=1)
    check_count(batch_size, "batch_size", minimum=1)
    check_count(seed, "seed", minimum=0)
    if halve_every is not None:
        check_count(halve_every, "halve_every", minimum=1)
