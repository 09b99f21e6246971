function showDetail(node) {
  element("detail-title").textContent = `${words.row[0].toUpperCase()}${words.row.slice(1)} ${node.name}`;
  (words.classifier ? showLabel : showValues)(node);
  showRadius(node);
  showDeletions(node);
  showExplanation(node);
  showNeighbourhood(node);
}

const riskInWords = (node) => `${chance(node)}${isDrawn(node) && node.risk ? ` (${interval(node)})` : ""}`;

function drawIntervals(rows, title, limits = []) {
  draw("outputs", rows.map(({ centre, reach, color = BLUE, hover }, k) => ({
    x: [centre], y: [k], error_x: { array: [reach], color }, mode: "markers", marker: { color }, hovertext: hover, hoverinfo: "text",
  })), {
    xaxis: { title: { text: title } },
    yaxis: namedRows(rows.map(({ name }) => name)),
    shapes: limits.map((x) => ({ type: "line", x0: x, x1: x, yref: "paper", y0: 0, y1: 1, line: { color: ORANGE, dash: "dash" } })),
  });
}

const errorBar = ([name, mean, std, error]) => ({
  name, centre: mean, reach: 2 * std, hover: `${literal(name)}: mean ${mean}, standard deviation ${std} ± ${error}`,
});

function showLabel(node) {
  say("detail", `Its label is “${node.label}”, which leads “${node.runner_up}” by ${node.margin}. Under noise that lead has a ` +
    `standard deviation of ${node.margin_std ?? "unknown size"}, and the probability of a flip is ${riskInWords(node)}.`);
  drawIntervals(node.outputs.map(errorBar), "logit");
}

function outputText(output, key) {
  return key === "limits" ? limitsInWords(output.limits) : ["name", "value", "std"].includes(key) ? output[key] : span(output[key]);
}

function showValues(node) {
  const { name, value, std, error, limits, range, reached, calibrated } = outputOf(node), limited = words.kind === "limits" && !hasNoLimit(node);
  say("detail", `Its ${limited ? "output nearest to a limit" : "least certain output"}, “${name}”, is ${value}, with a standard deviation of ` +
    `${std}${error ? ` ± ${error}` : ""}.${limited ? ` The risk that any of its outputs passes a limit is ${riskInWords(node)}.` : ""}`);
  const table = element("outputs");
  table.tBodies[0].replaceChildren();
  node.outputs.forEach((_, place) => {
    const row = table.tBodies[0].insertRow();
    for (const { dataset } of table.tHead.rows[0].cells) row.insertCell().textContent = outputText(outputOf(node, place), dataset.key);
  });
  const others = [["proved range", range, BLUE], ["reached by the attack", reached, ORANGE], ["calibrated interval", calibrated, GREEN]]
    .filter(([, ends]) => ends?.every(Number.isFinite))
    .map(([title, [low, high], color]) => ({ name: title, centre: (low + high) / 2, reach: (high - low) / 2, color, hover: span([low, high]) }));
  drawIntervals([{ ...errorBar(node.outputs[node.focus]), name: "under noise" }, ...others], literal(name), limits.filter((limit) => limit !== null));
}

function showRadius({ radius, vote, attack }) {
  const change = (size, counted) => `any change${size === "Infinity" ? "" : ` ${counted ? "up to" : "below"} ${size}`}`;
  say("radius", radius === null ? "No radius was computed." : !radius ? `No radius is ${words.certified}.`
    : `With a probability of at least ${words.confidence} over the noise, it ${words.keeps} under ${change(radius, words.counted)}` +
      `${words.sampledConfidence ? `. That has ${words.sampledConfidence} confidence` : ""}.`, radius);
  say("vote", !vote ? "Smoothing certifies no radius."
    : `With ${words.confidence} confidence, the majority vote survives ${change(vote, !words.largestVote)} (${words.voteUnit})` +
      `${vote === words.largestVote ? ", which is the most that its draws can certify" : ""}.`, vote);
  say("attack", attack === null ? "No attack was run." : attack === "Infinity" ? `The attack found no change that ${words.breaks}.`
    : !attack && !words.classifier ? "It is past a limit without any change." : `Without noise, a change of ${attack} ${words.breaks}.`, Number.isFinite(attack) && attack);
  const byVote = radius === null && words.voteUnit === words.unit, lower = byVote ? vote : radius;
  const end = 1.25 * Math.max(...[lower, attack].filter(Number.isFinite), 0) || 1;
  const safe = Math.min(Number(lower), end), broken = Math.min(Number(attack ?? end), end);
  // Smoothing is about the vote and the attack about the model, so there the two may overlap.
  const spans = [[byVote ? "majority vote" : words.certified, 0, safe, byVote ? GREEN : BLUE], ["undecided", safe, broken, GREY], ["broken by the attack", broken, end, ORANGE]];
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

function showDeletions({ deletions, breaking }) {
  say("deletions", deletions === null ? "Deleted edges were not tried."
    : deletions > 0 ? `Without noise, it ${words.keeps} after any ${plural(deletions, "deleted edge")}.`
    : breaking ? "" : `Nothing is proved for deleted edges, and the attack found none that ${words.breaks}.`, deletions > 0);
  say("breaking", !breaking ? "" : !breaking.length ? "It is past a limit with all its edges."
    : `Deleting ${breaking.join(" and ")} ${words.breaks}${deletions > 0 ? "" : ", without noise"}.`, breaking?.length);
}

function showExplanation({ features, covered }) {
  const what = words.classifier ? "the lead's variance" : "that output's variance";
  say("explanation", covered === undefined ? `This ${words.row} was not explained.`
    : !features ? `No shares are shown: the model is too far from linear here, and its linearisation ${covered > 1 ? "overstates" : "misses most of"} ${what}.`
    : !features.length ? "No feature's noise has a linear effect here."
    : `The features' shares of ${what}.${covered === null || covered === 1 ? "" : ` The linearised model's variance is ${covered.toFixed(2)} times the true one.`}`, features?.length);
  drawBars("explanation", features ?? [], "share of the variance");
  if (element("chart-explanation")) element("chart-explanation").style.visibility = features?.length ? "" : "hidden";
}
