const CURVE_STEPS = [...Array(17).keys()].map((step) => step / 16);

// The row is at the centre, its neighbours on a ring, and farther nodes outside, each near a neighbour of its own.
function layOut(count, edges, ends) {
  const all = [...Array(count).keys()];
  const linked = (a, b) => edges.some((edge) => a !== b && edge.includes(a) && edge.includes(b));
  const around = all.filter((k) => !(words.centred && k === 0) && !ends[k]);
  const inner = around.filter((k) => !words.centred || linked(0, k) || ends[0]?.includes(k));
  const anchor = (k) => inner.includes(k) ? k : inner.find((other) => linked(k, other)) ?? count;
  const order = around.sort((a, b) => anchor(a) - anchor(b));
  return all.map((k) => {
    if (words.centred && ends[0]?.includes(k)) return { distance: 0.55, angle: k === ends[0][0] ? Math.PI : 0 };
    const angle = 2 * Math.PI * (order.indexOf(k) + (ends[0] ? 0.5 : 0)) / (order.length || 1);
    return { distance: !order.includes(k) ? 0 : inner.includes(k) && inner.length < order.length ? 0.6 : 1, angle };
  });
}

const point = ({ distance, angle }) => [distance * Math.cos(angle), distance * Math.sin(angle)];

// The row's own edges are straight. The others bend around the centre, or they would seem to be its own.
function along(from, to, part, own) {
  const mixed = (a, b) => a + part * (b - a), turn = Math.atan2(Math.sin(to.angle - from.angle), Math.cos(to.angle - from.angle));
  if (own || !words.centred) return point(from).map((start, axis) => mixed(start, point(to)[axis]));
  const dip = 0.5 * Math.abs(turn / Math.PI) ** 0.7 * Math.sin(Math.PI * part);
  return point({ distance: mixed(from.distance, to.distance) * (1 - dip), angle: from.angle + part * turn });
}

function showNeighbourhood({ row, degree, around: { names, rows, shares, differs, edges, breaking, ends } }) {
  const leading = names.map((name, k) => [name, shares[k]]).filter(([, share]) => share).sort((a, b) => b[1] - a[1]).slice(0, 3);
  say("around", [
    degree === null ? "" : `It has ${degree ? plural(degree, "neighbour") : "no neighbours"}.`,
    leading.length ? `A mark's area shows its share of the variance: ${leading.map(([name, share]) => `${percent(share)} from ${name}`).join(", ")}.` : "",
    breaking.length ? `Deleting the dashed edges ${words.breaks}.` : "",
  ].join(" "));
  const polar = layOut(names.length, edges, ends);
  const isOwn = (pair) => ends[0] ? pair.every((end) => ends[0].includes(end)) : pair.includes(0);
  const onEdge = (pair, part) => along(polar[pair[0]], polar[pair[1]], part, isOwn(pair));
  // An edge's mark lies on that edge, nearer to its source.
  const places = polar.map((place, k) => ends[k] ? onEdge(ends[k].toSorted((a, b) => a - b), ends[k][0] < ends[k][1] ? 0.4 : 0.6) : point(place));
  const lines = (pairs, line) => {
    const points = pairs.flatMap((pair) => [...CURVE_STEPS.map((part) => onEdge(pair, part)), [null, null]]);
    return { x: points.map(([x]) => x), y: points.map(([, y]) => y), mode: "lines", line, hoverinfo: "skip" };
  };
  const labels = shortened(names.map((name, k) => ends[k] ? names[ends[k][0]] : name), 12);
  draw("around", [
    lines(edges.filter((pair) => !isOwn(pair)), { color: GREY, width: 0.8 }),
    lines(edges.filter(isOwn), { color: "#66717e", width: 1.3 }),
    lines(breaking, { color: ORANGE, width: 3, dash: "dash" }),
    {
      x: places.map(([x]) => x),
      y: places.map(([, y]) => y),
      mode: "markers+text",
      text: labels.map((label, k) => ends[k] ? "" : label),
      textposition: "top center",
      customdata: rows,
      hovertext: names.map((name, k) => literal(name) + (shares[k] ? `: ${percent(shares[k])}` : "")),
      hoverinfo: "text",
      marker: {
        size: shares.map((share) => Math.max(6, 36 * Math.sqrt(Math.min(share ?? 0, 1)))),
        color: differs.map((other) => other ? ORANGE : BLUE),
        symbol: differs.map((other, k) => other ? "diamond" : ends[k] ? "square" : "circle"),
        line: { color: "#1d2733", width: names.map((_, k) => k || !words.centred ? 0 : 3) },
        opacity: 1,
      },
    },
  ], { xaxis: { visible: false, range: [-1.3, 1.3] }, yaxis: { visible: false, range: [-1.2, 1.35] }, hovermode: "closest" });
  const steps = rows.filter((other) => other !== row && byRow.has(other)).map((other) => buttonFor(byRow.get(other), () => step(other)));
  element("steps").replaceChildren(...steps.length ? ["Go to:", ...steps] : []);
}
