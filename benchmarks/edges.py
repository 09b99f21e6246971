"""Deleted edges on Cora: how often proof and attack meet, and how they compare with simpler ones."""

from collections.abc import Callable
from itertools import product
from pathlib import Path
from time import process_time
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch_geometric.contrib.nn import PRBCDAttack
from torch_geometric.nn.models import GCN, GraphSAGE
from torch_geometric.utils import k_hop_subgraph

import uamp
from _common import options, workflow_files
from pytorch_cora import fit
from uamp.certificates.edges.bounds import Intervals, OnBranches
from uamp.certificates.edges.radius import WORK, Answer, Problem
from uamp.certificates.edges.search import Bounded, Branches, Search
from uamp.io.stored_data import load_dataset
from uamp.models.form.walk import forward
from uamp.specification.claim import Claim, Margins

HIDDEN, BUDGET = 16, 5
MODELS = {"gcn": GCN, "sage": GraphSAGE}
PRBCD_SETTINGS = [
    {"loss": loss, "lr": lr} for loss, lr in product(["margin", "prob_margin"], [1, 10, 100, 1000])
]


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
    net: Any, mapped: Tensor, edges: Tensor, node: int, labels: Tensor, least: int, setting: dict
) -> float:
    """The least budget from `least` on at which it flips the node."""
    nodes, near, (own,), _ = k_hop_subgraph(
        node, net.num_layers + isinstance(net, GCN), edges, relabel_nodes=True
    )
    for budget in range(least, min(BUDGET, near.shape[1] // 2) + 1):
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


def timed(answer: Callable[[int, Claim], Answer], nodes: np.ndarray, claim: Claim) -> np.ndarray:
    """The radii, the attacks, the branches and the seconds of processor time."""
    rows = []
    for node in nodes:
        start = process_time()
        radius, found, branches = answer(node, claim[np.array([node])])
        rows.append((radius, np.inf if found is None else len(found), branches, process_time() - start))
    return np.array(rows).T


def compare(net: Any, x: Tensor, edges: Tensor, labels: Tensor, nodes: np.ndarray, given: Any) -> None:
    model = uamp.from_torch(net, x, edges)
    problem, claim = Problem.of(model, model.graph, x), Margins(model(model.graph, x))
    problem.answer(nodes[0], claim[nodes[:1]], BUDGET, WORK)  # It loads the kernels.
    radius, attack, branches, seconds = timed(lambda *node: problem.answer(*node, BUDGET, WORK), nodes, claim)
    for budget in range(1, BUDGET + 1):
        proved, flipped = np.mean(radius >= budget), np.mean(attack <= budget)
        print(
            f"  {budget} deleted: {proved:.1%} proved, {flipped:.1%} flipped, {proved + flipped:.1%} decided"
        )
    print(
        f"  {len(nodes)} nodes: median {1e3 * np.median(seconds):.0f} ms, mean {1e3 * seconds.mean():.0f} ms"
    )
    if few := len(nodes[: given.intervals]):
        searches = [problem.search(node, claim[np.array([node])], PlainIntervals) for node in nodes[:few]]
        plain = np.array([(each.run(BUDGET, WORK).radius, each.branches) for each in searches]).T
        done, searched = plain[0] >= radius[:few], plain[1] > len(claim.values[0])
        print(
            f"  branches on {few} nodes: {branches[:few].sum():,.0f}, and {plain[1].sum():,.0f} with plain intervals, "
            f"which give up early on {np.sum(~done)}; median ratio {np.median(plain[1] / branches[:few]):.1f}, "
            f"and {np.median((plain[1] / branches[:few])[searched & (radius[:few] >= BUDGET)]):.1f} on proved nodes"
        )
    if few := len(nodes[: given.prbcd]):
        mapped, pairs = Weighted(net).mapped(net.convs[0], x), [*zip(nodes[:few], radius, strict=False)]
        torch.testing.assert_close(Weighted(net)(mapped, edges, torch.ones(edges.shape[1])), net(x, edges))
        torch.manual_seed(0)
        theirs = np.array(
            [
                [prbcd(net, mapped, edges, int(node), labels, int(safe) + 1, each) for node, safe in pairs]
                for each in PRBCD_SETTINGS
            ]
        )
        beam = [
            problem.beam(problem.search(node, claim[np.array([node])]), node, BUDGET) for node in nodes[:few]
        ]
        alone = np.array([np.inf if each is None else len(each) for each in beam])
        for budget in range(1, BUDGET + 1):
            counts = (theirs <= budget).sum(axis=1)
            print(
                f"  {budget} deleted, of {few} nodes: uamp flips {np.sum(attack[:few] <= budget)}, its beam alone "
                f"{np.sum(alone <= budget)}, PRBCD {counts.max()} with {PRBCD_SETTINGS[counts.argmax()]}"
            )


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--layers", nargs="+", type=int, default=[2, 3])
    parser.add_argument("--nodes", type=int, help="a random sample of the test nodes that are right")
    parser.add_argument("--intervals", type=int, default=100, help="how many of them plain intervals get")
    parser.add_argument("--prbcd", type=int, default=100, help="how many of them PRBCD gets")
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
            f"{name}, {layers} layers: {len(right):,} of {int((~training).sum()):,} test nodes are right",
            flush=True,
        )
        compare(net, x, edges, labels, np.random.default_rng(0).permutation(right)[: given.nodes], given)


if __name__ == "__main__":
    main()
