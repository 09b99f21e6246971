"""Deleted edges on Cora: how often proof and attack meet, and how they compare with simpler ones."""

from itertools import product
from pathlib import Path
from time import process_time
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch_geometric.contrib.nn import PRBCDAttack
from torch_geometric.nn.models import GCN, GraphSAGE
from torch_geometric.utils import k_hop_subgraph

import uamp
from _common import options, workflow_files
from _nonlinear import fit
from uamp.certificates.edges.bounds import Intervals, OnBranches
from uamp.certificates.edges.radius import WORK, Problem
from uamp.certificates.edges.search import Bounded, Branches, Search
from uamp.io.stored_data import load_dataset
from uamp.models.form.walk import forward
from uamp.specification.claim import Margins

HIDDEN, BUDGET = 16, 5
MODELS = {"gcn": GCN, "sage": GraphSAGE}
PRBCD_SETTINGS = [{"loss": loss, "lr": lr} for loss, lr in product(["margin", "prob_margin"], [1, 30, 1000])]


class PlainIntervals(Search):
    """The same search, in the same order. Only the outputs' intervals close a branch."""

    def _bounded(self, batch: Branches) -> Bounded:
        intervals = Intervals(OnBranches(batch.status), np.minimum(batch.room, batch.left[:, None]))
        _, middle, radius = forward(self.target.form, intervals, self._start)
        rows = self.claim.rows(batch.condition[None])
        return super()._bounded(batch)._replace(lowest=(rows * middle - abs(rows) * radius).sum(axis=2)[0])


class Deletions(PRBCDAttack):
    """Its block is all the edges, so that it only deletes and need not find them by chance."""

    def _sample_random_block(self, budget: int = 0) -> None:
        self.block_edge_index = self.edge_index[:, self.edge_index[0] < self.edge_index[1]]
        self.current_block = torch.arange(self.block_edge_index.shape[1])
        self.block_edge_weight = torch.full(self.current_block.shape, self.coeffs["eps"])

    def _resample_random_block(self, budget: int) -> None:
        pass


class Weighted(nn.Module):
    """The module as a differentiable function of the edges' weights, after its first linear maps."""

    def __init__(self, net: Any) -> None:
        super().__init__()
        self.net = net

    def mapped(self, conv: Any, x: Tensor) -> Tensor:
        return (
            conv.lin(x)
            if isinstance(self.net, GCN)
            else torch.hstack([x @ conv.lin_l.weight.T, conv.lin_r(x)])
        )

    def forward(self, x: Tensor, edges: Tensor, weights: Tensor) -> Tensor:
        (source, target), degrees = edges, torch.zeros(len(x)).index_add(0, edges[1], weights)[:, None]
        for layer, conv in enumerate(self.net.convs):
            x = self.mapped(conv, x.relu()) if layer else x
            sent, own = [x * (degrees + 1) ** -0.5] * 2 if isinstance(self.net, GCN) else x.chunk(2, dim=1)
            total = torch.zeros_like(sent).index_add(0, target, weights[:, None] * sent[source])
            if isinstance(self.net, GCN):
                x = (total + own) * (degrees + 1) ** -0.5 + conv.bias
            else:
                x = total / degrees.clamp(min=1) + own + conv.lin_l.bias
        return x


def prbcd(
    net: Any, mapped: Tensor, edges: Tensor, labels: Tensor, node: int, least: int, setting: dict
) -> float:
    """The least budget from `least` on at which it flips the node."""
    nodes, near, (own,), _ = k_hop_subgraph(
        node, net.num_layers + isinstance(net, GCN), edges, relabel_nodes=True
    )
    for budget in range(int(least), min(BUDGET, near.shape[1] // 2) + 1):
        attack = Deletions(Weighted(net), block_size=near.shape[1], log=False, **setting)
        kept, _ = attack.attack(mapped[nodes], near, labels[nodes], budget, own[None])
        if Weighted(net)(mapped[nodes], kept, torch.ones(kept.shape[1]))[own].argmax() != labels[node]:
            return budget
    return np.inf


def trained(name: str, layers: int, x: Tensor, edges: Tensor, labels: Tensor, training: Tensor) -> nn.Module:
    torch.manual_seed(0)
    net = MODELS[name](x.shape[1], HIDDEN, layers, int(labels.max()) + 1, dropout=0.5)
    if not (path := Path("results/speed", f"edges-{name}-{layers}.pt")).exists():
        fit(net, x, edges, labels, training)
        path.parent.mkdir(exist_ok=True)
        torch.save(net.state_dict(), path)
    net.load_state_dict(torch.load(path))
    return net.eval().requires_grad_(False)


class Found(NamedTuple):
    radius: np.ndarray
    attack: np.ndarray
    branches: np.ndarray
    seconds: np.ndarray
    """Of processor time."""


def timed(problem: Problem, claims: dict[int, Margins]) -> Found:
    problem.answer(*next(iter(claims.items())), BUDGET, WORK)  # It loads the kernels.
    rows = []
    for node, claim in claims.items():
        start = process_time()
        radius, found, branches = problem.answer(node, claim, BUDGET, WORK)
        rows.append((radius, np.inf if found is None else len(found), branches, process_time() - start))
    return Found(*np.array(rows).T)


def report_radii(found: Found) -> None:
    for budget in range(1, BUDGET + 1):
        proved, flipped = np.mean(found.radius >= budget), np.mean(found.attack <= budget)
        print(f"  {budget} deleted: {proved:.1%} proved, {flipped:.1%} flipped, {proved + flipped:.2%} both")
    median, mean = 1e3 * np.median(found.seconds), 1e3 * found.seconds.mean()
    print(f"  {len(found.radius)} nodes: median {median:.0f} ms, mean {mean:.0f} ms", flush=True)


def report_branches(searches: list[Search], found: Found) -> None:
    radius, plain = np.array([(each.run(BUDGET, WORK).radius, each.branches) for each in searches]).T
    ours, proved = found.branches[: len(plain)], found.radius[: len(plain)] == BUDGET
    print(
        f"  {len(plain)} nodes: {ours.sum():,.0f} branches, and {plain.sum():,} with plain intervals, which "
        f"run out of work on {np.sum(radius < found.radius[: len(plain)])}\n  median ratio "
        f"{np.median(plain / ours):.1f}, and {np.median((plain / ours)[proved]):.1f} on proved nodes",
        flush=True,
    )


def report_attacks(beam: list[float], theirs: np.ndarray, found: Found) -> None:
    for budget in range(1, BUDGET + 1):
        ours, alone = (np.sum(np.array(each) <= budget) for each in (found.attack[: len(beam)], beam))
        counts = (theirs <= budget).sum(axis=1)
        print(
            f"  {budget} deleted, of {len(beam)} nodes: uamp flips {ours}, its beam alone {alone}, "
            f"and PRBCD {counts.max()} with {PRBCD_SETTINGS[counts.argmax()]}",
            flush=True,
        )


def compare(net: Any, x: Tensor, edges: Tensor, labels: Tensor, nodes: np.ndarray, given: Any) -> None:
    model = uamp.from_torch(net, x, edges)
    noise = uamp.IndependentNoise(given.noise) if given.noise else None
    problem, outputs = Problem.of(model, model.graph, x, noise), model(model.graph, x)
    claims = {int(node): Margins(outputs[[node]]) for node in nodes}
    report_radii(found := timed(problem, claims))
    if few := [*claims][: given.intervals]:
        report_branches([problem.search(node, claims[node], PlainIntervals) for node in few], found)
    if few := [*claims][: given.prbcd]:
        mapped = Weighted(net).mapped(net.convs[0], x)
        torch.testing.assert_close(Weighted(net)(mapped, edges, torch.ones(edges.shape[1])), net(x, edges))
        # It is spared the budgets at which a node is proved.
        starts = [*zip(few, 1 + found.radius.astype(int), strict=False)]
        torch.manual_seed(0)
        theirs = [
            [prbcd(net, mapped, edges, labels, *start, each) for start in starts] for each in PRBCD_SETTINGS
        ]
        sets = (problem.beam(problem.search(node, claims[node]), node, BUDGET) for node in few)
        report_attacks([np.inf if each is None else len(each) for each in sets], np.array(theirs), found)


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--layers", nargs="+", type=int, default=[2, 3])
    parser.add_argument("--nodes", type=int, help="a random sample of the test nodes that are right")
    parser.add_argument("--intervals", type=int, default=100, help="how many of them plain intervals get")
    parser.add_argument("--prbcd", type=int, default=100, help="how many of them PRBCD gets")
    parser.add_argument("--noise", type=float, help="the standard deviation of noise on the features")
    given = parser.parse_args()
    data = load_dataset(*workflow_files(["cora/raw.npz"], given.mirror))
    x, edges, labels = (
        torch.tensor(each) for each in (np.float32(data.features), data.graph.edges.T, data.labels)
    )
    training = torch.tensor(np.random.default_rng(0).random(len(x)) < 0.25)
    for layers, name in product(given.layers, given.models):
        net = trained(name, layers, x, edges, labels, training)
        right = np.flatnonzero((net(x, edges).argmax(1) == labels) & ~training)
        print(
            f"{name}, {layers} layers: {len(right):,} test nodes are right",
            flush=True,
        )
        compare(net, x, edges, labels, np.random.default_rng(0).permutation(right)[: given.nodes], given)


if __name__ == "__main__":
    main()
