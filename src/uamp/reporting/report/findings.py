"""Run the analyses of a report in turn, each in its share of the time."""

from time import perf_counter

import numpy as np

from uamp._util.deadline import deadline, time_left
from uamp.certificates.ranges.output_range import output_range
from uamp.errors import UampError
from uamp.models.architectures.opaque import OpaqueModel
from uamp.moments.automatic import Automatic
from uamp.moments.propagation import propagate
from uamp.noise.edges import EdgeNoise
from uamp.reporting.report.explanations import Explanations
from uamp.reporting.report.fragility import Fragility
from uamp.reporting.report.radii import Radii
from uamp.reporting.report.request import Request
from uamp.reporting.report.stages import Positions, Stage, Stages

MOST_DETAILED = 3_000
RUNNING_TOLERANCE = 0.05  # A model that can only be run pays a pass over the whole graph for each draw.


class Findings:
    """Arrays have a row for each position, and NaN where nothing was computed."""

    def __init__(self, request: Request, seconds: float) -> None:
        self.request, self.stages = request, Stages()
        only_runs = isinstance(request.model, OpaqueModel) or isinstance(request.noise, EdgeNoise)
        method = Automatic(tolerance=RUNNING_TOLERANCE) if only_runs else Automatic()
        shape, start = request.outputs[request.rows].shape, perf_counter()
        self.moments = propagate(*request.inputs, request.noise, method=method, nodes=request.rows)
        self.shuffled = np.random.default_rng(0).permutation(np.flatnonzero(request.has_claim))
        self.ranges = np.full((*shape, 4 * request.model.regression), np.nan)
        """Each output's proved ends, and those that the attack reached."""
        self.ranges_have_noise = False
        self.calibrated: dict[int, np.ndarray] = {}
        """Which classes a position's set has, or the ends of each output's interval."""
        with deadline(seconds):
            self.fragility = self._fragility(perf_counter() - start)
            self.radii = Radii(request, self.stages, self._in_turns())
            self.explanations = Explanations(request, self.fragility)
            self._run()
            self.seconds_left = time_left()

    @property
    def detailed(self) -> Positions:
        return self.fragility.order[:MOST_DETAILED]

    def random_order(self, *stages: Stage) -> Positions:
        """Of the rows with a label or a limit, without what these stages had to skip."""
        skipped = [position for stage in stages for position in self.stages.too_large.get(stage, [])]
        return self.shuffled[~np.isin(self.shuffled, skipped)]

    def _fragility(self, spent: float) -> Fragility:
        if self.request.kind == "labels":
            return Fragility.of_labels(self.request, self.moments, spent)
        if self.request.kind == "limits":
            return Fragility.of_limits(self.request, self.moments, self.stages)
        return Fragility.of_values(self.moments)

    def _in_turns(self) -> Positions:
        """The fragile nodes are for the table, and the random ones for the figures."""
        fragile = self.fragility.order[self.request.has_claim[self.fragility.order]]
        both = np.column_stack([fragile, self.shuffled]).ravel()
        return both[np.sort(np.unique(both, return_index=True)[1])]

    def _run(self) -> None:
        request, stages, has_radii = self.request, self.stages, self.request.has_claim.any()
        if request.calibration is not None:
            with stages.timed(Stage.CALIBRATION):
                self._calibrate()
        if request.kind == "limits" or request.within is not None:
            with stages.timed(Stage.RANGES):
                self._bound()
        if has_radii:
            self.radii.prove_or_smooth()
            self.radii.search()
        with stages.timed(Stage.EXPLANATIONS):
            stages.in_batches(Stage.EXPLANATIONS, self.detailed, self.explanations.add)
        if has_radii:
            self.radii.delete_edges()
            self.radii.certify_draws()

    def _calibrate(self) -> None:
        request, calibration = self.request, self.request.calibration
        assert calibration is not None
        known = request.rows if calibration.nodes is None else calibration.nodes
        if not len(positions := np.flatnonzero(np.isin(request.rows, known))):
            raise UampError(f"its scenarios cover none of these {request.model.row_kind}s")
        found = calibration.predict(request.graph, request.features, nodes=request.rows[positions])
        each = np.stack([found.low, found.high], axis=2) if found.sets is None else found.sets  # type: ignore[list-item]
        self.calibrated = dict(zip(positions.tolist(), each, strict=True))

    def _bound(self) -> None:
        """Where no proof can take the noise, the ranges are for `within` alone."""
        request = self.request
        self.ranges_have_noise = request.strongest_method == "linear"
        if not self.ranges_have_noise and request.within is None:
            raise UampError("no proof covers this model under this noise. With `within` they leave it out")
        noise = request.noise if self.ranges_have_noise else None

        def bound(batch: Positions) -> None:
            found = output_range(
                *request.inputs,
                within=request.within,
                noise=noise,
                delta=request.delta,
                nodes=request.rows[batch],
            )
            self.ranges[batch] = np.stack([found.low, found.high, found.reached_low, found.reached_high], 2)

        self.stages.in_batches(Stage.RANGES, self.detailed, bound)
