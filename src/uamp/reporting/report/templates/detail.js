function say(id, text) {
  if (element(id)) element(id).textContent = text;
}

const isDrawn = ({ low }) => words.drawn && low !== null;
const chance = ({ risk, low }) => risk === null ? "not counted" : isDrawn({ low }) && !risk ? "none drawn" : risk < 1e-4 ? "below 0.01%" : percent(risk);
const interval = ({ low, high }) => low === null ? "–" : `${percent(low)} to ${percent(high)}`;

function showDetail(node) {
  say("detail-title", `${words.row[0].toUpperCase()}${words.row.slice(1)} ${node.name}`);
  say("detail-text", words.classifier
    ? `Its label is “${node.label}”, which leads “${node.runner_up}” by ${node.margin}. Under noise that lead has a ` +
      `standard deviation of ${node.margin_std ?? "unknown size"}, and the probability of a flip is ` +
      (!isDrawn(node) ? `${chance(node)}.` : node.risk ? `${chance(node)} (${interval(node)}).` : `below ${percent(node.high)}.`)
    : `Its least certain output, “${node.outputs[0][0]}”, has a standard deviation of ${node.risk} ± ${node.outputs[0][3]}.`);
  showOutputs(node.outputs);
  showRadius(node);
  showExplanation(node);
  showNeighbourhood(node);
}

function showOutputs(outputs) {
  draw("outputs", [{
    x: outputs.map(([, mean]) => mean),
    y: outputs.map((_, k) => k),
    error_x: { array: outputs.map(([, , std]) => 2 * std), color: BLUE },
    mode: "markers",
    marker: { color: BLUE },
    hovertext: outputs.map(([name, mean, std, error]) => `${literal(name)}: mean ${mean}, standard deviation ${std} ± ${error}`),
    hoverinfo: "text",
  }], { xaxis: { title: { text: words.classifier ? "logit" : "output" } }, yaxis: namedRows(outputs.map(([name]) => name)) });
}

function showRadius({ radius, attack }) {
  const what = words.vote ? "The majority vote" : "The label";
  say("radius-text", radius === null ? "No certificate was computed."
    : radius === 0 ? `No radius is ${words.certified}.`
    : radius === "Infinity" ? `${what} survives any change.`
    : `${what} survives any change ${words.counted ? "up to" : "below"} ${radius}.`);
  say("attack-text", attack === null ? "No attack was run."
    : attack === "Infinity" ? "The attack found no flip."
    : `Without noise, a change of ${attack} flips the label.`);
  const end = 1.25 * Math.max(...[radius, attack].filter(Number.isFinite), 0) || 1;
  const safe = Math.min(Number(radius), end), broken = Math.min(Number(attack ?? end), end);
  // Smoothing is about the vote and the attack about the model, so there the two may overlap.
  const spans = [[words.certified, 0, safe, BLUE], ["undecided", safe, broken, GREY], ["flipped by the attack", broken, end, ORANGE]];
  draw("radius", spans.filter(([, from, to]) => to > from).map(([name, from, to, color]) => ({
    type: "bar", orientation: "h", name, base: [from], x: [to - from], y: [0], width: 0.4, marker: { color }, opacity: 0.85, hoverinfo: "name",
  })), {
    barmode: "overlay",
    xaxis: { title: { text: `size of the change (${words.unit})` }, range: [0, end] },
    yaxis: { visible: false, range: [-0.4, 0.8] },
    showlegend: true,
    legend: { orientation: "h", x: 0, y: 1, yanchor: "top" },
  });
}

function showExplanation({ features, covered }) {
  const what = words.classifier ? "the lead's variance" : "that output's variance";
  say("explanation-text", !features ? `This ${words.row} was not explained.`
    : !features.length ? "No feature's noise has a linear effect here."
    : `The features' shares of ${what}.${covered === null ? "" : ` The linearised model has ${percent(covered)} of that variance.`}`);
  drawBars("explanation", features ?? [], "share of the variance", ".2~%");
}

// The row is at the centre, its neighbours on a ring, and farther nodes outside, each near a neighbour of its own.
// An edge's mark lies on that edge, nearer to its source.
function layOut(count, edges, ends) {
  const all = [...Array(count).keys()];
  const linked = (a, b) => edges.some((edge) => a !== b && edge.includes(a) && edge.includes(b));
  const around = all.filter((k) => !(words.centred && k === 0) && !ends[k]);
  const inner = around.filter((k) => !words.centred || linked(0, k) || ends[0]?.includes(k));
  const anchor = (k) => inner.includes(k) ? k : inner.find((other) => linked(k, other)) ?? count;
  const order = around.sort((a, b) => anchor(a) - anchor(b));
  const places = all.map((k) => {
    if (words.centred && ends[0]?.includes(k)) return [k === ends[0][0] ? -0.55 : 0.55, 0];
    const angle = 2 * Math.PI * (order.indexOf(k) + (ends[0] ? 0.5 : 0)) / (order.length || 1);
    const distance = !order.includes(k) ? 0 : inner.includes(k) && inner.length < order.length ? 0.55 : 1;
    return [distance * Math.cos(angle), distance * Math.sin(angle)];
  });
  return places.map((place, k) => ends[k] ? place.map((_, axis) => 0.6 * places[ends[k][0]][axis] + 0.4 * places[ends[k][1]][axis]) : place);
}

function showNeighbourhood({ degree, around: { names, shares, differs, edges, ends } }) {
  const leading = names.map((name, k) => [name, shares[k]]).filter(([, share]) => share).sort((a, b) => b[1] - a[1]).slice(0, 3);
  say("around-text", (degree === null ? "" : `It has ${degree} neighbour${degree === 1 ? "" : "s"}. `) + (leading.length
    ? `A mark's area shows its share of the variance: ${leading.map(([name, share]) => `${percent(share)} from ${name}`).join(", ")}.`
    : ""));
  const places = layOut(names.length, edges, ends);
  const lines = (axis) => edges.flatMap(([a, b]) => [places[a][axis], places[b][axis], null]);
  draw("around", [
    { x: lines(0), y: lines(1), mode: "lines", line: { color: GREY, width: 1 }, hoverinfo: "skip" },
    {
      x: places.map(([x]) => x),
      y: places.map(([, y]) => y),
      mode: "markers+text",
      text: names.map((name, k) => ends[k] ? "" : clipped(name, 10)),
      textposition: "top center",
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
  ], { xaxis: { visible: false, range: [-1.3, 1.3] }, yaxis: { visible: false, range: [-1.2, 1.35] } });
}
