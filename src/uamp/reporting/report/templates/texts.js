const element = (id) => document.getElementById(id);
const percent = (share) => `${Number((100 * share).toPrecision(share > 0.99 ? 3 : 2))}%`;
const probability = (value) => value > 0 && value < 1e-4 ? value.toExponential(1).replace("-", "−") : percent(value);
const plural = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
const span = (ends) => ends ? ends.join(" to ") : "–";

// A badge stands only beside a claim.
function say(name, text, claims) {
  if (element(`${name}-text`)) element(`${name}-text`).textContent = text;
  if (element(`${name}-badge`)) element(`${name}-badge`).hidden = !claims;
}

function outputOf(node, place = node.focus) {
  const [name, mean, std, error, value, limits, range, reached, calibrated] = node.outputs[place];
  return { name, mean, std, error, value, limits, range, reached: words.within && reached[0] !== null ? reached : null, calibrated };
}

function limitsInWords([below, above]) {
  if (below === null) return above === null ? "none" : `≤ ${above}`;
  return above === null ? `≥ ${below}` : span([below, above]);
}

const hasNoLimit = (node) => words.kind === "limits" && outputOf(node).limits.every((limit) => limit === null);
const isDrawn = ({ high }) => words.drawn && Boolean(high);
const interval = (node) => node.high === null || hasNoLimit(node) ? "–" : span([node.low, node.high].map(probability));

function chance(node) {
  if (node.risk === null) return "not computed";
  if (hasNoLimit(node)) return "no limit";
  if (isDrawn(node) && !node.risk) return `below ${probability(node.high)}`;
  return words.classifier && node.risk < 1e-4 ? "below 0.01%" : probability(node.risk);
}

// Plotly reads tags in its texts, so a user's name gets entities.
const literal = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

// Long names lose the words that all of them start and end with, and then their middles.
function shortened(names, length) {
  let lists = names.map((name) => [...name]);
  for (let end = 0; end < 2; end++) {
    const long = lists.length > 1 && lists.some((letters) => letters.length > length);
    const shared = long ? lists[0].findIndex((letter, k) => lists.some((other) => other[k] !== letter)) : 0;
    const cut = [...lists[0]?.slice(0, Math.max(shared, 0)).join("").match(/^.*[^\p{L}\p{N}]/u)?.[0] ?? ""].length;
    lists = lists.map((letters) => (cut > length / 2 ? ["…", ...letters.slice(cut)] : letters).reverse());
  }
  const start = Math.floor(length / 3);
  return lists.map((letters) => literal((letters.length > length ? [...letters.slice(0, start), "…", ...letters.slice(start + 1 - length)] : letters).join("")));
}
