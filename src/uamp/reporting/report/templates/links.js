// The address names the chosen node, so that it can be passed on, and the browser's history steps back.
const byRow = new Map(nodes.map((node) => [node.row, node]));
const byLink = new Map();
for (const node of nodes) {
  node.link = byLink.has(node.name) ? `${node.name} (${node.row})` : node.name;
  byLink.set(node.link, node);
}
const linked = () => new URLSearchParams(location.hash.slice(1).replaceAll("+", "%2B")).get("node");

function follow() {
  const name = linked(), node = byLink.get(name) ?? nodes[0];
  element("missing").hidden = name === null || byLink.has(name);
  element("missing").textContent = `The table has no ${words.row} “${name}”, so this is the most fragile one.`;
  element("back").disabled = !history.state?.stepped;
  if (node === view.chosen) return;
  showDetail(view.chosen = node);
  turnToChosen();
}

function choose(node) {
  if (linked() === node.link) return;
  location.hash = `node=${encodeURIComponent(node.link)}`;
  history.replaceState({ stepped: true }, "");
  follow();
}

function step(row) {
  if (!byRow.has(row)) return;
  choose(byRow.get(row));
  element("detail-title").focus();
}

follow();
if (linked() !== null) element("detail").scrollIntoView();
addEventListener("hashchange", follow);
element("back").addEventListener("click", () => history.back());
element("chart-around").on("plotly_click", ({ points }) => step(points[0].customdata));
