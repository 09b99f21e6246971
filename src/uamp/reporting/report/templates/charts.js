const BLUE = "#0072B2", ORANGE = "#D55E00", GREY = "#b8c0ca";
const element = (id) => document.getElementById(id);
const percent = (share) => `${Number((100 * share).toPrecision(2))}%`;

// Plotly reads tags in its texts, so a user's name gets entities.
const literal = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const clipped = (text, length) => literal([...text].length > length ? `${[...text].slice(0, length - 1).join("")}…` : text);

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
}

// By position, because two names may be the same or look like numbers.
const namedRows = (names) => ({
  tickvals: names.map((_, k) => k),
  ticktext: names.map((name) => `${clipped(name, 22)} `),
  range: [names.length - 0.5, -0.5],
});

function drawBars(name, bars, title, tickformat) {
  draw(name, [{
    type: "bar",
    orientation: "h",
    x: bars.map(([, value]) => value),
    y: bars.map((_, k) => k),
    marker: { color: BLUE },
    hovertext: bars.map(([label, value, count]) => `${literal(label)}: ${value}${count ? ` (${count} ${words.row}s)` : ""}`),
    hoverinfo: "text",
  }], { xaxis: { title: { text: title }, tickformat, rangemode: "nonnegative" }, yaxis: namedRows(bars.map(([label]) => label)) });
}

function drawRadii({ sizes, curves }) {
  const styles = {
    attack: { name: "survives the attack", line: { color: ORANGE, dash: "dash" } },
    certified: { name: words.certified, line: { color: BLUE }, fill: "tozeroy", fillcolor: "#0072B220" },
  };
  const mode = words.counted ? "lines+markers" : "lines";
  draw("radii", Object.entries(curves).map(([name, y]) => ({ x: sizes, y, mode, ...styles[name] })), {
    xaxis: { title: { text: `radius (${words.unit})` } },
    yaxis: { tickformat: ".0%", range: [0, 1.02] },
    showlegend: true,
    legend: { x: 1, y: 1, xanchor: "right" },
    hovermode: "x",
  });
}

const risk = words.classifier ? ["mean flip probability", ".2~%"] : ["mean standard deviation", ""];
if (charts.radii) drawRadii(charts.radii);
if (charts.features) drawBars("features", charts.features, "share of the variance", ".2~%");
if (charts.classes) drawBars("classes", charts.classes, ...risk);
if (charts.degrees) drawBars("degrees", charts.degrees, ...risk);
