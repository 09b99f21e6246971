"""`uamp.generalization_gap`: both sides of Theorem 6 for an inductively trained SGC."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from jaxtyping import Int
from numpy.typing import ArrayLike
from scipy import sparse, stats

from uamp._util.checks import check_count, check_delta, finite_array, nonnegative_number, refuse_entries
from uamp._util.frames import OneRow
from uamp._util.runtime import check_memory
from uamp.errors import UampError
from uamp.generalization.distance.convolved import NodeGaussians, convolve, power_rows
from uamp.generalization.inductive.covering import Cover
from uamp.generalization.inductive.losses import Losses, draw_losses, largest_w1, loss_lipschitz
from uamp.generalization.inductive.task import InductiveTask, Part
from uamp.generalization.inductive.theorem6 import Theorem6
from uamp.graphs.dataset import Dataset
from uamp.graphs.graph import Graph
from uamp.models.architectures.gcn import SGC
from uamp.noise.distribution import NoiseDistribution
from uamp.noise.kinds import Noise, check_noise, gaussian_distribution


def dependency_graph(
    graph: Graph, noise: NoiseDistribution, hops: int, nodes: Int[np.ndarray, " selected"]
) -> sparse.csr_array:
    """Joins two of `nodes` if `S^hops` lets them gather from one node, or from two with coupled noise."""
    sources = power_rows(graph.normalised_adjacency().astype(bool), hops, nodes)
    linked = sources if noise.coupling is None else sources @ sparse.csr_array(noise.coupling != 0)
    return sparse.csr_array(linked @ sources.T)


def greedy_colouring(links: sparse.csr_array) -> Int[np.ndarray, " nodes"]:
    """Colours from 0 that differ along every link between two nodes, given out in order of falling degree."""
    colours = np.full(links.shape[0], -1)
    for node in np.argsort(-np.diff(links.indptr), kind="stable"):
        taken = colours[links.indices[links.indptr[node] : links.indptr[node + 1]]]
        colours[node] = np.setdiff1d(np.arange(len(taken) + 1), taken)[0]
    return colours


@dataclass(frozen=True, kw_only=True)
class GeneralizationGap(OneRow):
    """Both sides of the paper's Theorem 6 for one model. W1 is the Wasserstein distance of order 1."""

    distance: float
    """Theorem 6's left side: W1 between the pooled training losses and the pooled test losses."""
    risk_gap: float
    """The difference of their means, which `distance` bounds (Corollary 1)."""
    theorem6: Theorem6
    """The right side. Its K and M are measured on these nodes, so it is an estimate and not a proof."""


@dataclass(frozen=True, eq=False)
class Evidence:
    """What Theorem 6 needs to know of a model and a task."""

    training_losses: Losses
    test_losses: Losses
    graph_losses: list[Losses]
    """The losses of all nodes, for each graph with all its edges."""
    cover: Cover
    colours: int
    lipschitz: float

    @classmethod
    def gather(
        cls, model: SGC, task: InductiveTask, noise: Noise, *, smallest_eps: float, draws: int, seed: int
    ) -> Self:
        rng = np.random.default_rng(seed)
        fields = {
            data: gaussian_distribution(noise, data.graph, data.features, "Theorem 6") for data in task.graphs
        }
        # Leaving edges out of training does not undo the noise's coupling along them.
        fields[task.sample.data] = fields[task.graphs[0]]
        losses = {data: draw_losses(model, data, field, draws, rng) for data, field in fields.items()}
        return cls(
            losses[task.sample.data][task.sample.nodes],
            np.concatenate([losses[data][nodes] for data, nodes in task.tests]),
            [losses[data] for data in task.graphs],
            _cover([task.sample, *map(Part.whole, task.graphs)], fields, model.hops, smallest_eps),
            _count_colours(task.sample, fields[task.sample.data], model.hops),
            loss_lipschitz(model),
        )

    def gap(self, eps: float, delta: float) -> GeneralizationGap:
        every = np.concatenate([self.training_losses, *self.graph_losses])
        return GeneralizationGap(
            distance=float(
                stats.wasserstein_distance(self.training_losses.ravel(), self.test_losses.ravel())
            ),
            risk_gap=float(abs(self.training_losses.mean() - self.test_losses.mean())),
            theorem6=Theorem6(
                lipschitz=self.lipschitz,
                diameter=largest_w1(every, every),
                cells=self.cover.size(eps),
                colours=self.colours,
                sample_size=len(self.training_losses),
                eps=eps,
                delta=delta,
            ),
        )


def generalization_gap(
    model: SGC,
    graph: Graph,
    features: ArrayLike,
    noise: Noise,
    labels: ArrayLike,
    *,
    training: ArrayLike,
    eps: float = 0.99,
    delta: float = 0.05,
    draws: int = 100,
    seed: int = 0,
) -> GeneralizationGap:
    """How far the cross-entropy on unseen nodes is from that on the training nodes, with Theorem 6's bound.

    It returns a `GeneralizationGap`. The model is an SGC that was trained on the edges between the
    `training` nodes. The bound is usually far above the trivial one, `Theorem6.diameter`. For a guarantee
    that says something, use `holdout_bound`.

    Args:
        labels: (nodes,), a class for every node.
        training: node numbers or a boolean mask. Their losses are taken on the edges between them alone,
            and the other nodes' losses on the whole graph.
        eps: the radius of the cover, in the features' unit.
    """
    data = _checked_dataset(model, graph, features, labels)
    model.check_provable()
    check_noise(noise)
    nonnegative_number(eps, "eps")
    check_delta(delta)
    check_count(draws, "draws", minimum=1)
    check_count(seed, "seed", minimum=0)
    check_memory(64 * graph.num_nodes * draws, "the nodes' losses", "use fewer draws")
    mask = np.isin(np.arange(graph.num_nodes), graph.select(training))
    if mask.all():
        raise UampError("training holds every node, which leaves none to test on")
    task = InductiveTask.of(data, mask)
    evidence = Evidence.gather(model, task, noise, smallest_eps=eps, draws=draws, seed=seed)
    return evidence.gap(eps, delta)


def _cover(
    parts: list[Part], fields: dict[Dataset, NoiseDistribution], hops: int, smallest_eps: float
) -> Cover:
    gaussians = [
        convolve(data.graph, data.features, fields[data], hops, np.flatnonzero(nodes))
        for data, nodes in parts
    ]
    labels = np.concatenate([data.labels[nodes] for data, nodes in parts])
    return Cover.of(NodeGaussians.joined(gaussians), labels, smallest_eps)


def _count_colours(sample: Part, noise: NoiseDistribution, hops: int) -> int:
    links = dependency_graph(sample.data.graph, noise, hops, np.flatnonzero(sample.nodes))
    return int(greedy_colouring(links).max()) + 1


def _checked_dataset(model: SGC, graph: Graph, features: ArrayLike, labels: ArrayLike) -> Dataset:
    if not isinstance(model, SGC) or model.num_classes < 2:
        raise UampError("Theorem 6 needs a uamp.SGC with at least two classes")
    if not (model.normalize and model.self_loops):
        raise UampError("Theorem 6 needs an SGC on the normalised graph with self-loops")
    checked, classes = model.check_features(graph, features), finite_array(labels, "labels")
    if classes.shape != (graph.num_nodes,):
        raise UampError(f"labels must have shape ({graph.num_nodes},), not {classes.shape}")
    unknown = ~np.isin(classes, np.arange(model.num_classes))
    refuse_entries(classes, unknown, "labels", f"classes from 0 to {model.num_classes - 1}")
    return Dataset(graph, checked, classes.astype(np.int64))
