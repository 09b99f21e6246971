"""What a report says about each of its most fragile nodes."""

from collections.abc import Iterator
from decimal import ROUND_CEILING, ROUND_FLOOR

import numpy as np
from jaxtyping import Int

from uamp._util.gaussian import clipped_root
from uamp.reporting.report.findings import MOST_DETAILED, Findings
from uamp.reporting.report.overview import Json, degrees, number, short_name

MOST_OUTPUTS = 10
MOST_NEIGHBOURS = 20


class Details:
    def __init__(self, found: Findings) -> None:
        self.found, self.subject = found, found.subject
        self.adjacency = self.subject.graph.listed_adjacency()
        self.degrees, self.risk = degrees(self.subject.graph), found.risk
        self.labels = self.subject.outputs.argmax(axis=1)

    def __iter__(self) -> Iterator[Json]:
        return map(self._of, self.found.fragile[:MOST_DETAILED].tolist())

    def _of(self, position: int) -> Json:
        found, subject, row = self.found, self.subject, self.subject.rows[position]
        # A count of entries keeps all its digits.
        digits = 12 if subject.norm == 0 else 3
        details: Json = {
            "name": short_name(subject.model.row_names(subject.graph, row[None])[0]),
            "degree": None if subject.pooled else int(self.degrees[row]),
            "risk": number(self.risk[position]),
            # Rounded so that a proved radius is still proved, and an attack still succeeds.
            "radius": number(found.radius[position], ROUND_FLOOR, digits),
            "attack": number(found.attack[position], ROUND_CEILING, digits),
            "outputs": self._outputs(position),
            "around": self._neighbourhood(position),
        }
        variance = found.moments.variance[position].max()
        if found.margins is not None:
            margin = found.margins.iloc[position]
            variance, truth = margin["margin_std"] ** 2, subject.truth[position]
            details |= {
                "label": short_name(margin["label"]),
                "truth": short_name(subject.class_names[truth]) if truth >= 0 else None,
                "runner_up": short_name(margin["runner_up"]),
                "low": number(margin["flip_low"], ROUND_FLOOR, 2),
                "high": number(margin["flip_high"], ROUND_CEILING, 2),
                "margin": number(margin["margin"]),
                "margin_std": number(margin["margin_std"]),
            }
        if explained := found.explained.get(position):
            pairs = zip(*explained.by_feature, strict=True)
            details["features"] = [
                [short_name(subject.feature_names[k]), number(share)] for k, share in pairs
            ]
            details["covered"] = number(explained.variance / variance) if variance > 0 else None
        return details

    def _outputs(self, position: int) -> list[list[object]]:
        """The leading classes, or the least certain outputs."""
        moments = self.found.moments
        mean, std = moments.mean[position], clipped_root(moments.variance[position])
        names = self.subject.class_names[-len(mean) :]  # One logit speaks for the second class.
        shown = np.argsort(-(std if self.found.margins is None else mean), kind="stable")[:MOST_OUTPUTS]
        assert moments.std_error is not None
        error = moments.std_error[position]
        return [
            [short_name(names[k]), number(mean[k], digits=5), number(std[k]), number(error[k], digits=2)]
            for k in shown
        ]

    def _neighbourhood(self, position: int) -> Json:
        """The node, those that give most of its variance, and then its neighbours."""
        subject, row = self.subject, int(self.subject.rows[position])
        explained = self.found.explained.get(position)
        shares = dict(zip(*(part.tolist() for part in explained.by_node), strict=True)) if explained else {}
        centre, senders = (
            ([], []) if subject.pooled else ([row], self._senders(row)[:MOST_NEIGHBOURS].tolist())
        )
        nodes = list(dict.fromkeys([*centre, *shares, *senders]))[:MOST_NEIGHBOURS]
        place = {node: k for k, node in enumerate(nodes)}
        pairs = (
            sorted((place[node], place[sender]))
            for node in nodes
            for sender in np.intersect1d(self._senders(node), nodes).tolist()
        )
        has_labels = not subject.pooled and self.found.margins is not None
        return {
            "names": [short_name(name) for name in subject.graph.names_of(np.array(nodes, int))],
            "shares": [number(shares[node]) if node in shares else None for node in nodes],
            "differs": [has_labels and bool(self.labels[node] != self.labels[row]) for node in nodes],
            "edges": sorted({(first, second) for first, second in pairs if first != second}),
        }

    def _senders(self, node: int) -> Int[np.ndarray, " senders"]:
        return self.adjacency.indices[self.adjacency.indptr[node] : self.adjacency.indptr[node + 1]]
