"""`uamp.edge_radius`."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from numpy.typing import ArrayLike

from uamp._util.checks import check_count, check_delta, check_positive
from uamp._util.deadline import check_deadline
from uamp._util.frames import RowKind, Rows, frame
from uamp._util.progress import progress
from uamp.attacks.edges import PROBED_SHARES, ChangedModel, breaking_sets
from uamp.certificates.edges.bounds import OnBranches
from uamp.certificates.edges.input_noise import InputNoise
from uamp.certificates.edges.reading import varying_form
from uamp.certificates.edges.search import MISREAD, Search
from uamp.certificates.edges.target import Target
from uamp.errors import UampError, notice
from uamp.graphs.changes import Changes, EdgeChanges
from uamp.graphs.graph import Graph
from uamp.models.architectures.imported import ImportedModel
from uamp.models.form.dag import Form
from uamp.models.form.operations import INPUT, LinearMap
from uamp.models.form.walk import forward
from uamp.models.inputs import GivenFeatures
from uamp.models.model import Model, ready_model
from uamp.models.program.traced import Untraceable
from uamp.noise.edges import EdgeNoise
from uamp.noise.kinds import GivenNoise, Noise
from uamp.specification.claim import Claim, claim_for

if TYPE_CHECKING:
    from pandas import DataFrame

WORK = 1e8
CHECKED_ROWS = 500
NOTHING = np.empty(0, int)


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class EdgeRadius(Rows):
    """For each node on its own: how many changed edges it survives, and the fewest found that break it.

    Row k belongs to node `nodes[k]`.
    """

    nodes: Int[np.ndarray, " nodes"]
    """The nodes' row numbers in the graph."""
    label: Int[np.ndarray, "nodes *outputs"] | None
    """The prediction on the given graph. A regression has none."""
    radius: Int[np.ndarray, " nodes"]
    """No set of at most so many changes breaks the claim. It is at most `budget`, and -1 where the claim
    is not proved even for the given graph."""
    attack: Float[np.ndarray, " nodes"]
    """The fewest changes found that break it without noise, or infinity."""
    pairs: Int[np.ndarray, "nodes most 2"]
    """Those changes as pairs of nodes, padded with -1."""
    added: Bool[np.ndarray, "nodes most"]
    """Which of the pairs get an edge. The others lose theirs."""
    branches: Int[np.ndarray, " nodes"]
    """How many the search has bounded."""
    budget: int
    """The most changes that were considered."""
    directed: bool
    """Each pair is a source and a target. Otherwise it stands for both directions."""
    delta: float
    """The probability over the noise that one node's claim fails, and 0 without noise."""
    why_unproved: str | None
    """Why this model gets only the attack, or None."""
    row_kind: RowKind
    graph: Graph

    @property
    def exact(self) -> Bool[np.ndarray, " nodes"]:
        """Where proof and attack meet, or the proof reaches the budget."""
        return self.radius == np.minimum(self.attack - 1, self.budget)

    def changes(self, node: int | str) -> Int[np.ndarray, "changes 2"]:
        """The pairs that the attack changes for the node of this number or name. None found gives no rows."""
        (number,) = self.graph.select([node]) if self.row_kind == "node" else [node]
        if not (rows := np.flatnonzero(self.nodes == number)).size:
            raise UampError(f"this result does not cover the {self.row_kind} {node}")
        return self.pairs[rows[0]][self.pairs[rows[0], :, 0] >= 0]

    def to_frame(self) -> "DataFrame":
        """A row for each node. `changes` lists the attack's, as in `delete 3 - 7; add 3 - 9`."""
        link = " -> " if self.directed else " - "
        words = [
            "; ".join(
                ("add " if adds else "delete ") + link.join(map(str, self.graph.names_of(pair)))
                for pair, adds in zip(pairs, added, strict=True)
                if pair[0] >= 0
            )
            for pairs, added in zip(self.pairs, self.added, strict=True)
        ]
        label = self.label if self.label is None or self.label.ndim == 1 else self.label.tolist()
        columns = {"label": label, "radius": self.radius, "attack": self.attack, "changes": words}
        return frame({self.row_kind: self.nodes} | columns)

    def _heading(self) -> str:
        return (
            f"Up to {self.budget} changed edges{f', delta {self.delta:g}' * bool(self.delta)}: "
            f"{np.sum(self.radius == self.budget):,} of {len(self.nodes):,} {self.row_kind}s are proved to "
            f"survive, and {np.isfinite(self.attack).sum():,} are broken"
            + f"\nNo proof, because {self.why_unproved}"
            * bool(self.why_unproved)
        )


def edge_radius(
    model: Model,
    graph: Graph,
    features: GivenFeatures,
    *,
    candidates: ArrayLike | None = None,
    protected: ArrayLike | None = None,
    per_node: ArrayLike | None = None,
    directed: bool | None = None,
    budget: int = 5,
    noise: GivenNoise | None = None,
    delta: float = 0.05,
    below: ArrayLike | None = None,
    above: ArrayLike | None = None,
    work: float = WORK,
    nodes: ArrayLike | None = None,
) -> EdgeRadius:
    """An `EdgeRadius`: how many changed edges each node's label survives, and which ones change it.

    A change deletes all edges between two nodes, or adds an edge of weight 1. Self-loops stay. The model
    normalises each changed graph anew.

    Args:
        candidates: (k, 2) pairs of node numbers or names that may get an edge. By default none may.
        protected: (k, 2) pairs whose edges must stay, or a boolean mask of the graph's edges.
        per_node: the most changes with an end at one node: a number, or one for each node.
        directed: whether each direction changes on its own. By default it does if some edge has no reverse.
        budget: the most changes to consider.
        noise: on the features. The radius then holds with probability `1 - delta`, even if the changes are
            chosen after seeing the noise.
        below, above: for a regression, the limits that its outputs must keep to.
        work: the limit of one node's search, in numbers computed. Past it, the node keeps what is proved.
            With noise, a second search gets as much again.
        nodes: node numbers, names or a boolean mask.
    """
    check_count(budget, "budget", minimum=1)
    check_delta(delta)
    check_positive(work, "work")
    attacker = {"candidates": candidates, "protected": protected, "per_node": per_node, "directed": directed}
    problem = Problem.of(model, graph, features, noise, delta, **attacker)
    model, changes = problem.itself.model, problem.itself.changes
    rows = model.output_rows(graph, nodes)
    outputs = problem.itself.outputs(rows, changes.present(NOTHING))
    claim = claim_for(model, graph, rows, outputs, below=below, above=above)
    if problem.why_unproved:
        notice(
            f"this model is only attacked, and gets no proof against changed edges: {problem.why_unproved}"
        )
    answers = []
    with progress("changing edges", len(rows), f"{model.row_kind}s") as advance:
        for position, row in enumerate(rows):
            check_deadline()
            answers.append(problem.answer(row, claim[np.array([position])], budget, work))
            advance(1)
    sets = [NOTHING if each.found is None else each.found for each in answers]
    made = np.full((len(rows), max(map(len, sets))), -1)
    for padded, found in zip(made, sets, strict=True):
        padded[: len(found)] = found
    return EdgeRadius(
        nodes=rows,
        label=claim.label,
        radius=np.array([each.radius for each in answers]),
        attack=np.array([np.inf if each.found is None else len(each.found) for each in answers], float),
        pairs=np.vstack([changes.pairs, [-1, -1]])[made],
        added=np.append(changes.adds, False)[made],
        branches=np.array([each.branches for each in answers]),
        budget=int(budget),
        directed=changes.directed,
        delta=0.0 if noise is None else float(delta),
        why_unproved=problem.why_unproved,
        row_kind=model.row_kind,
        graph=graph,
    )


class Answer(NamedTuple):
    radius: int
    found: Changes | None
    branches: int = 0


@dataclass(frozen=True, eq=False)
class Problem:
    """What all nodes share."""

    itself: ChangedModel
    form: Form | None
    why_unproved: str | None
    noise: Noise | None
    delta: float

    @classmethod
    def of(
        cls,
        model: Model,
        graph: Graph,
        features: GivenFeatures,
        noise: GivenNoise | None = None,
        delta: float = 0.05,
        **attacker: Any,
    ) -> "Problem":
        model = ready_model(model, graph, features)
        model.check_provable()
        if isinstance(model, ImportedModel) and model.why_bound:
            raise UampError(
                f"changed edges need a model that follows its graph, and this one is bound to its own, "
                f"because {model.why_bound}"
            )
        if isinstance(noise, EdgeNoise):
            raise UampError("the attacker changes the edges here, so `noise=` must be on the features alone")
        stack, changes = model.stack_on(graph), EdgeChanges.of(graph, **attacker)
        if stack.has_edges and changes.adds.any():
            raise UampError("this model reads features of the edges, which `candidates=` would not have")
        itself = ChangedModel(model, model.check_features(graph, features), changes)
        stacked = None if noise is None else stack.noise(noise)
        if stacked is not None:
            stacked.on(graph, np.arange(1), itself.features[:1])  # It checks its shape.
        try:
            problem = cls(itself, varying_form(model, changes), None, stacked, delta)
            if isinstance(model, ImportedModel):
                problem._check_reading()
            return problem
        except Untraceable as error:
            return cls(itself, None, str(error), stacked, delta)

    def answer(self, row: int, claim: Claim, budget: int, work: float) -> Answer:
        itself = self.itself
        if claim.fails(claim.outputs[:, None]).item():
            return Answer(-1, NOTHING)
        if self.form is None:
            return Answer(0 if self.noise is None else -1, itself.attack(row, claim, budget))
        search = self.search(row, claim)
        radius, found = search.run(budget, work)
        if radius < budget and (found is None or not itself.breaks(row, claim, found)):
            found = self.beam(search, row, budget)
        if radius >= 0 and (noise := self._noise_on(search.target.sources)):
            # The search without noise has found the attack, and has shown how far this one need go.
            search = Search(
                search.target, search.inputs, claim, itself.changes, search.kept, noise, search.branches
            )
            radius, _ = search.run(radius, work)
        return Answer(radius, found, search.branches)

    def beam(self, search: Search, row: int, budget: int) -> Changes | None:
        """The attack, which runs much faster on the target's own form than on the model."""
        nearest = search.target.changes[search.target.changes != search.kept]
        sets = breaking_sets(search.margins, nearest, self.itself.changes, budget)
        return next((made for made in sets if self.itself.breaks(row, search.claim, made)), None)

    def search(self, row: int, claim: Claim, kind: type[Search] = Search) -> Search:
        (form, _, inputs), changes = self._narrowed, self.itself.changes
        target = Target.of(form, np.array([row]), changes)
        return kind(target, inputs[target.sources], claim, changes, self.itself.own_change(row))

    def _check_reading(self) -> None:
        """A guard on the rules that read a program, on graphs with more and with fewer edges."""
        (form, _, inputs), model, changes = self._narrowed, self.itself.model, self.itself.changes
        chance = np.random.default_rng(0).random(len(changes.pairs))
        for exists in (chance < share for share in PROBED_SHARES):
            present = changes.present(np.flatnonzero(exists == changes.adds))
            rows = np.arange(model.num_rows(changes.graph))
            rows = rows[present[rows]] if model.row_kind == "edge" else rows
            if not len(rows := rows[:: 1 + len(rows) // CHECKED_ROWS]):
                continue
            target, expected = Target.of(form, rows, changes), self.itself.outputs(rows, present)
            status = np.append(exists[target.changes], True).astype(np.int8)[None]
            found = forward(target.form, OnBranches(status), inputs[target.sources, None])[:, 0]
            if not np.allclose(found, expected, rtol=0, atol=MISREAD * np.abs(expected).max()):
                raise Untraceable("it does not follow changed edges as its steps suggest")

    def _noise_on(self, rows: Int[np.ndarray, " rows"]) -> InputNoise | None:
        if self.noise is None:
            return None
        noise = self.noise.on(self.itself.changes.graph, rows, self.itself.features[rows])
        if noise.is_zero and noise.mean is None:
            return None
        _, weight, _ = self._narrowed
        return InputNoise.of(noise if weight is None else noise.weighted(weight), self.delta)

    @cached_property
    def _narrowed(self) -> tuple[Form, np.ndarray | None, np.ndarray]:
        """A first weight is applied once for all nodes."""
        assert self.form
        first, *others = self.form.readers_of(INPUT) or [INPUT]
        if others or not isinstance(first, LinearMap):
            return self.form, None, self.itself.features
        return self.form.replaced({first: INPUT}), first.weight, self.itself.features @ first.weight
