"""What each row's label or limits survive: changed features, and deleted edges."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
from jaxtyping import Int
from scipy import special

from uamp._util.clopper_pearson import clopper_pearson_lower
from uamp.attacks.attack import attack
from uamp.certificates.certificate import Certificate
from uamp.certificates.certification import certify
from uamp.certificates.edges.radius import Problem
from uamp.certificates.linear.method import Linear
from uamp.certificates.sampled import Sampled
from uamp.certificates.smoothing.bits import smooth_bits
from uamp.certificates.smoothing.cohen import smooth
from uamp.errors import UampError
from uamp.models.architectures.opaque import OpaqueModel
from uamp.noise.edges import EdgeNoise
from uamp.reporting.node_tables import radius_for
from uamp.reporting.report.request import Request, flipped_inputs
from uamp.reporting.report.stages import LATE, Positions, Stage, Stages

SMOOTHING_DRAWS = 400  # A model that can only be run pays a pass over the whole graph for each.
# So many of `sampled`'s draws fall below the delta-quantile on average. Its defaults cost 2.5 times more.
SAMPLED_FAILURES, SAMPLED_CONFIDENCE = 10, 0.99
EDGE_WORK = 1e7  # For one node, so that a hub cannot use up the stage.


class Radii:
    """Each array has NaN where it was not computed."""

    def __init__(self, request: Request, stages: Stages, order: Positions) -> None:
        self.request, self.stages, self.order = request, stages, order
        self.certified, self.vote, self.attack, self.deletions = np.full((4, len(request.rows)), np.nan)
        self.method: Linear | Sampled | None = None
        """That of `certified`."""
        self.vote_norm = 2.0
        self.sigma: float | None = None
        self.breaking: dict[int, Int[np.ndarray, "deleted 2"]] = {}
        """The fewest edges found whose deletion breaks a position's claim."""
        self.directed = False
        self.why_edges_unproved: str | None = None

    def prove_or_smooth(self) -> None:
        """`sampled` may reach only a few rows in the time, so smoothing first gives all of them a radius."""
        with self.stages.timed(Stage.PROOFS):
            self.method = self._strongest()
            if isinstance(self.method, Sampled):
                raise UampError(
                    "none covers this model under this noise, so the radii are statistical claims"
                )
            self.stages.in_batches(Stage.PROOFS, self.order, self._certify)
        if self.request.kind == "labels" and self.stages.left_out.get(Stage.PROOFS, LATE) != LATE:
            with self.stages.timed(Stage.SMOOTHING):
                self._smooth()

    def certify_draws(self) -> None:
        if not isinstance(self.method, Sampled):
            return
        with self.stages.timed(Stage.SAMPLED):
            self.stages.in_batches(Stage.SAMPLED, self.order, self._certify)
        if not np.isnan(self.certified).any() and not isinstance(self.request.noise, EdgeNoise):
            self.vote[:] = np.nan  # The stronger claim has made it needless.
            self.stages.left_out.pop(Stage.SMOOTHING, None)

    def search(self) -> None:
        request = self.request

        def run(batch: Positions) -> None:
            options = vars(request.attacker) | request.output_limits
            self.attack[batch] = attack(*request.inputs, nodes=request.rows[batch], **options).radius

        with self.stages.timed(Stage.ATTACK):
            self.stages.in_batches(Stage.ATTACK, self.order, run)

    def delete_edges(self) -> None:
        """Without noise, so that proof and attack can meet. All batches share one setting up."""
        request = self.request
        if not request.deletions or np.equal(*request.graph.edges.T).all():
            return
        with self.stages.timed(Stage.EDGES):
            problem = Problem.of(*request.inputs)
            changes, self.why_edges_unproved = problem.itself.changes, problem.why_unproved
            self.directed = changes.directed

            def run(batch: Positions) -> None:
                claims = (request.claim[position] for position in batch[:, None])
                answers = [
                    problem.answer(row, claim, request.deletions, EDGE_WORK)
                    for row, claim in zip(request.rows[batch], claims, strict=True)
                ]
                for position, (radius, found, _) in zip(batch.tolist(), answers, strict=True):
                    self.deletions[position] = radius
                    if found is not None:
                        self.breaking[position] = changes.pairs[found]

            self.stages.in_batches(Stage.EDGES, self.order, run)

    @property
    def largest_vote(self) -> float | None:
        """The radius of a unanimous vote under Gaussian noise."""
        sure = clopper_pearson_lower(np.array(SMOOTHING_DRAWS), SMOOTHING_DRAWS, self.request.delta)
        return None if self.sigma is None else self.sigma * float(special.ndtri(sure))

    def _strongest(self) -> Linear | Sampled:
        request, attacker = self.request, vars(self.request.attacker)
        request.model.check_provable()
        if isinstance(request.model, OpaqueModel):
            raise UampError(f"the model can only be run, and not looked into: {request.model.obstacle}")
        if request.strongest_method is None:
            raise UampError("here the edges are random, and this model cannot be proved on another graph")
        if request.strongest_method == Linear.name:
            return Linear(**attacker)
        return Sampled(
            draws=math.ceil(SAMPLED_FAILURES / request.delta), confidence=SAMPLED_CONFIDENCE, **attacker
        )

    def _certify(self, batch: Positions) -> None:
        assert self.method
        request = self.request
        options = {"delta": request.delta, "nodes": request.rows[batch]} | request.output_limits
        self.certified[batch] = certify(*request.inputs, request.noise, method=self.method, **options).radius

    def _smooth(self) -> None:
        request = self.request
        if isinstance(request.noise, EdgeNoise) or flipped_inputs(request.stack, request.noise):
            method: Callable[..., Certificate] = partial(smooth_bits, noise=request.noise)
        elif request.attacker.norm != 2:
            raise UampError("with this noise it bounds the L2 norm only")
        else:
            noisy = request.noise_std(request.noise).values()
            self.sigma = float(
                np.sqrt(sum(np.square(std).sum() for std in noisy) / sum(std.size for std in noisy))
            )
            method = partial(smooth, sigma=self.sigma)
        votes = method(*request.inputs, delta=request.delta, draws=SMOOTHING_DRAWS, nodes=request.rows)
        self.vote[:], self.vote_norm = radius_for(votes, request.label), votes.norm
