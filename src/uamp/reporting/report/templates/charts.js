const BLUE = "#0072B2", ORANGE = "#D55E00", GREEN = "#009E73", GREY = "#b8c0ca";

function draw(name, traces, layout) {
  const place = element(`chart-${name}`);
  if (!place) return;
  const axis = { automargin: true, fixedrange: true, zeroline: false };
  Plotly.react(place, traces, {
    font: { family: "system-ui, sans-serif", size: 12 },
    margin: { l: 8, r: 12, t: 8, b: 8 },
    showlegend: false,
    ...layout,
    xaxis: { ...axis, ...layout.xaxis },
    yaxis: { ...axis, ...layout.yaxis },
  }, { displayModeBar: false, responsive: true });
  // Paper has another width than the window, and there is no time to draw again. A view box lets a chart scale.
  const scalable = () => {
    for (const svg of place.querySelectorAll("svg.main-svg")) {
      svg.setAttribute("viewBox", `0 0 ${svg.getAttribute("width")} ${svg.getAttribute("height")}`);
    }
  };
  scalable();
  place.removeAllListeners("plotly_afterplot");
  place.on("plotly_afterplot", scalable);
}

// By position, because two names may be the same or look like numbers.
const namedRows = (names) => ({
  tickvals: names.map((_, k) => k),
  ticktext: shortened(names, 24).map((name) => `${name} `),
  range: [names.length - 0.5, -0.5],
});

function drawBars(name, bars, title, shares = true) {
  // An axis that ends at a tiny share would draw it as a full bar.
  const axis = shares ? { tickformat: ".2~%", range: [0, Math.max(0.01, ...bars.map(([, value]) => 1.05 * value))] } : { rangemode: "nonnegative" };
  draw(name, [{
    type: "bar",
    orientation: "h",
    x: bars.map(([, value]) => value),
    y: bars.map((_, k) => k),
    marker: { color: BLUE },
    hovertext: bars.map(([label, value, count]) => `${literal(label)}: ${value}${count ? ` (${count} ${words.row}s)` : ""}`),
    hoverinfo: "text",
  }], { xaxis: { title: { text: title }, ...axis }, yaxis: namedRows(bars.map(([label]) => label)) });
}

function drawRadii(name, { sizes, curves, counted }, unit) {
  const styles = {
    attack: { name: "survives the attack", line: { color: ORANGE, dash: "dash" } },
    certified: { name: words.certified, line: { color: BLUE }, fill: "tozeroy", fillcolor: "#0072B220" },
    vote: { name: "majority vote", line: { color: GREEN, dash: "dot" } },
  };
  const mode = counted ? "lines+markers" : "lines";
  draw(name, Object.entries(curves).map(([curve, y]) => ({ x: sizes, y, mode, ...styles[curve] })), {
    xaxis: { title: { text: `radius (${unit})` } },
    yaxis: { tickformat: ".0%", range: [0, 1.02] },
    showlegend: true,
    legend: { x: 1, y: 1, xanchor: "right" },
    hovermode: "x",
  });
}

if (charts.radii) drawRadii("radii", charts.radii, words.unit);
if (charts.votes) drawRadii("votes", charts.votes, words.voteUnit);
if (charts.sensors.length) drawBars("sensors", charts.sensors, "share of the variance");
if (charts.features) drawBars("features", charts.features, "share of the variance");
for (const name of ["classes", "degrees"]) {
  if (charts[name]) drawBars(name, charts[name], `mean ${words.risk}`, words.kind !== "values");
}
