"""What a report says about each of its most fragile nodes."""

from collections.abc import Iterator
from decimal import ROUND_CEILING, ROUND_FLOOR

import numpy as np

from uamp._util.gaussian import clipped_root
from uamp.reporting.report.findings import MOST_DETAILED, Findings
from uamp.reporting.report.overview import Json, degrees, number, short_name

MOST_OUTPUTS = 10
MOST_NEIGHBOURS = 20


class Details:
    def __init__(self, found: Findings) -> None:
        self.found, self.request = found, found.request
        self.adjacency = self.request.graph.listed_adjacency()
        self.degrees, self.risk = degrees(self.request.graph), found.risk
        self.labels, count = self.request.outputs.argmax(axis=1), self.request.graph.num_nodes
        self.codes = np.append(np.sort(self.request.graph.edges @ [count, 1]), count**2)

    def __iter__(self) -> Iterator[Json]:
        return map(self._of, self.found.fragile[:MOST_DETAILED].tolist())

    def _of(self, position: int) -> Json:
        found, request, row = self.found, self.request, self.request.rows[position]
        # A count of entries keeps all its digits.
        digits = 12 if request.norm == 0 else 3
        details: Json = {
            "name": short_name(row if (mark := request.mark_of(int(row))) is None else request.name_of(mark)),
            "degree": int(self.degrees[row]) if request.model.row_kind == "node" else None,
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
            variance, truth = margin["margin_std"] ** 2, request.truth[position]
            details |= {
                "label": short_name(margin["label"]),
                "truth": short_name(request.class_names[truth]) if truth >= 0 else None,
                "runner_up": short_name(margin["runner_up"]),
                "low": number(margin["flip_low"], ROUND_FLOOR, 2),
                "high": number(margin["flip_high"], ROUND_CEILING, 2),
                "margin": number(margin["margin"]),
                "margin_std": number(margin["margin_std"]),
            }
        if explained := found.explained.get(position):
            pairs = zip(*explained.by_feature, strict=True)
            details["features"] = [
                [short_name(request.feature_names[k]), number(share)] for k, share in pairs
            ]
            details["covered"] = number(explained.variance / variance) if variance > 0 else None
        return details

    def _outputs(self, position: int) -> list[list[object]]:
        """The leading classes, or the least certain outputs."""
        moments = self.found.moments
        mean, std = moments.mean[position], clipped_root(moments.variance[position])
        names = self.request.class_names[-len(mean) :]  # One logit speaks for the second class.
        shown = np.argsort(-(std if self.found.margins is None else mean), kind="stable")[:MOST_OUTPUTS]
        assert moments.std_error is not None
        error = moments.std_error[position]
        return [
            [short_name(names[k]), number(mean[k], digits=5), number(std[k]), number(error[k], digits=2)]
            for k in shown
        ]

    def _neighbourhood(self, position: int) -> Json:
        """The marks of the row, of what gives most of its variance, and then of its neighbours."""
        request, row = self.request, int(self.request.rows[position])
        explained, centre = self.found.explained.get(position), request.mark_of(row)
        shares = dict(zip(*(part.tolist() for part in explained.by_mark), strict=True)) if explained else {}
        leading = [*([] if centre is None else [centre]), *shares]
        wanted = [each for mark in leading for each in (mark, *request.ends_of(mark))]
        marks = list(dict.fromkeys(wanted + self._senders(centre)))[:MOST_NEIGHBOURS]
        place, count = {mark: k for k, mark in enumerate(marks)}, request.graph.num_nodes
        nodes = np.array([mark for mark in marks if mark < count], int)
        codes = count * nodes[:, None] + nodes
        linked = nodes[np.argwhere(self.codes[np.searchsorted(self.codes, codes)] == codes)].tolist()
        compared = request.model.row_kind == "node" and self.found.margins is not None
        return {
            "names": [short_name(request.name_of(mark)) for mark in marks],
            "shares": [number(shares[mark]) if mark in shares else None for mark in marks],
            "differs": [compared and k < count and bool(self.labels[k] != self.labels[row]) for k in marks],
            "edges": sorted({tuple(sorted((place[a], place[b]))) for a, b in linked if a != b}),
            "ends": {
                k: [place[end] for end in ends]
                for mark, k in place.items()
                if (ends := request.ends_of(mark)) and {*ends} <= place.keys()
            },
        }

    def _senders(self, mark: int | None) -> list[int]:
        if mark is None or self.request.model.row_kind != "node":
            return []
        return self.adjacency.indices[slice(*self.adjacency.indptr[mark : mark + 2])][
            :MOST_NEIGHBOURS
        ].tolist()
