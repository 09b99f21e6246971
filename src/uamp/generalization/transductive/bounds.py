"""Both transductive bounds for one split of a dataset, beside the test errors that they bound."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool

from uamp._util.checks import check_count, check_delta, finite_array
from uamp.errors import UampError
from uamp.generalization.transductive.holdout import Nodes, holdout_evidence
from uamp.generalization.transductive.monte_carlo import noisy_error_rates
from uamp.generalization.transductive.pac_bayes import PacBayesEvidence, pac_bayes_bound, split_cost
from uamp.generalization.transductive.posterior import GaussianNetwork
from uamp.generalization.transductive.posterior_training import train_posterior
from uamp.graphs.dataset import Dataset
from uamp.models.architectures.layers import Network
from uamp.models.receptive.field import receptive_field
from uamp.models.training.node_classifier import train
from uamp.noise.kinds import Noise

PILOT_SHARE = 0.05  # The share of draws that compares posteriors. A rough choice keeps the bound valid.


@dataclass(frozen=True, eq=False)
class Split:
    prior: Bool[np.ndarray, " nodes"]
    held_out: Nodes
    test: Nodes

    @property
    def sizes(self) -> tuple[int, int]:
        return len(self.held_out), len(self.test)


def transductive_bounds(
    model: Network,
    data: Dataset,
    noise: Noise,
    labelled: Bool[np.ndarray, " nodes"],
    *,
    epochs: int,
    learning_rate: float,
    prior_share: float = 0.5,
    weight_stds: Sequence[float] = (0.01, 0.03, 0.1),
    delta: float = 0.05,
    draws: int = 4_000,
    seed: int = 0,
) -> dict[str, float | int]:
    """Train the untrained `model` on `prior_share` of the labelled nodes, and bound with the others.

    The hold-out bound is about that trained model, and the PAC-Bayes bound about random weights near it.
    Each holds with probability 1 - delta, and so does `better_bound`, the smaller of the two at delta / 2.
    The test nodes' labels enter only the three `_test_error` columns.
    docs/methods/transductive.md lists them all.
    """
    _check_settings(weight_stds, delta, draws, seed)
    # Child streams, in case the same seed drew `labelled`.
    split_rng, holdout_rng, posterior_rng, test_rng = np.random.default_rng(seed).spawn(4)
    split = split_nodes(labelled, data.graph.num_nodes, prior_share, split_rng)
    graph, features, labels = data.graph, data.features, data.labels

    prior = train(model, graph, features, labels, split.prior, epochs=epochs, learning_rate=learning_rate)
    holdout = holdout_evidence(
        prior, graph, features, noise, labels, split.held_out, split.test, draws, holdout_rng
    )
    posterior, pac_bayes = _best_posterior(
        prior, data, noise, split, weight_stds, delta, draws, posterior_rng
    )

    test_field = receptive_field(prior, graph, features, noise, split.test)
    holdout_test_error = float(noisy_error_rates(test_field, labels[split.test], draws, test_rng).mean())
    pac_bayes_test_error = float(posterior.error_rates(data, noise, split.test, draws, test_rng).mean())
    shared_holdout, shared_pac_bayes = holdout.bound(delta / 2), pac_bayes.bound(delta / 2)
    pac_bayes_wins = shared_pac_bayes < shared_holdout
    return {
        "prior_nodes": int(split.prior.sum()),
        "held_out_nodes": len(split.held_out),
        "test_nodes": len(split.test),
        "holdout_bound": holdout.bound(delta),
        "holdout_test_error": holdout_test_error,
        "holdout_empirical_error": float(holdout.rates.mean()),
        "pac_bayes_bound": pac_bayes.bound(delta),
        "pac_bayes_test_error": pac_bayes_test_error,
        "pac_bayes_empirical_error": float(pac_bayes.rates.mean()),
        "pac_bayes_kl": pac_bayes.kl,
        "pac_bayes_weight_std": posterior.std,
        "better_bound": min(shared_holdout, shared_pac_bayes),
        "better_test_error": pac_bayes_test_error if pac_bayes_wins else holdout_test_error,
        "better_is_pac_bayes": int(pac_bayes_wins),
    }


def split_nodes(
    labelled: Bool[np.ndarray, " nodes"], num_nodes: int, prior_share: float, rng: np.random.Generator
) -> Split:
    """Give a uniform `prior_share` of the labelled nodes to the prior, and hold out the others."""
    mask = np.asarray(labelled)
    if mask.dtype != bool or mask.shape != (num_nodes,) or mask.all():
        raise UampError(f"labelled must be a boolean mask of shape ({num_nodes},) that leaves a test node")
    shuffled = rng.permutation(np.flatnonzero(mask))
    count = round(prior_share * len(shuffled)) if 0 < prior_share < 1 else 0
    if not 0 < count < len(shuffled):
        raise UampError(
            f"a prior share of {prior_share:g} of {len(shuffled)} labelled nodes leaves none to train on "
            "or none to hold out"
        )
    prior = np.isin(np.arange(num_nodes), shuffled[:count])
    return Split(prior, np.flatnonzero(mask & ~prior), np.flatnonzero(~mask))


def _best_posterior(
    prior: Network,
    data: Dataset,
    noise: Noise,
    split: Split,
    stds: Sequence[float],
    delta: float,
    draws: int,
    rng: np.random.Generator,
) -> tuple[GaussianNetwork, PacBayesEvidence]:
    """Fit a posterior for each of `stds`. Pilot draws choose one, and fresh draws measure it."""
    delta_each = delta / len(stds)
    cost = split_cost(*split.sizes, delta_each)

    def fit(std: float) -> GaussianNetwork:
        seed = int(rng.integers(2**31))
        mean = train_posterior(
            prior, data.graph, data.features, data.labels, split.held_out, std=std, cost=cost, seed=seed
        )
        return GaussianNetwork(mean, float(std))

    def estimated_bound(posterior: GaussianNetwork) -> float:
        pilot = posterior.error_rates(data, noise, split.held_out, max(1, round(PILOT_SHARE * draws)), rng)
        return pac_bayes_bound(pilot.mean(), posterior.kl_from(prior), *split.sizes, delta_each)

    best = min(map(fit, stds), key=estimated_bound)
    rates = best.error_rates(data, noise, split.held_out, draws, rng)
    return best, PacBayesEvidence(rates, best.kl_from(prior), len(stds), *split.sizes)


def _check_settings(weight_stds: Sequence[float], delta: float, draws: int, seed: int) -> None:
    stds = finite_array(weight_stds, "weight_stds")
    if stds.ndim != 1 or stds.size == 0 or stds.min() <= 0:
        raise UampError(f"weight_stds must be a list of positive numbers, not {weight_stds!r}")
    check_delta(delta)
    check_count(draws, "draws", minimum=1)
    check_count(seed, "seed", minimum=0)
