const PAGE_ROWS = 10;
const headings = [...document.querySelectorAll("#nodes th")];
const body = document.querySelector("#nodes tbody");
const collator = new Intl.Collator(undefined, { numeric: true });
const view = { key: "risk", descending: true, page: 0, chosen: null, shown: [] };
const isText = (key) => ["name", "label", "truth", "focus"].includes(key);
const placeOf = (key) => key.startsWith("output-") ? Number(key.slice("output-".length)) : null;
const wanted = () => element("search").value.trim().toLowerCase();

// What a column sorts by: a list by its length, and an interval by its width.
function rank(node, key) {
  if (placeOf(key) !== null) return outputOf(node, placeOf(key)).value;
  if (key === "focus") return outputOf(node).name;
  if (key === "range" || key === "calibrated") return outputOf(node)[key]?.reduce((low, high) => high - low) ?? null;
  return Array.isArray(node[key]) ? node[key].length : node[key] ?? null;
}

function compare(a, b) {
  const [x, y] = [rank(a, view.key), rank(b, view.key)];
  if (x === null || y === null) return (x === null) - (y === null);
  const order = isText(view.key) ? collator.compare(x, y) : Number(x) - Number(y) || 0;
  return view.descending ? -order : order;
}

// The nodes come in the order of their fragility.
const sorted = (some) => view.key === "risk" && view.descending ? some : some.toSorted(compare);
const matching = (text = wanted()) => sorted(nodes.filter((node) => [node.name, node.label, node.truth].some((own) => own?.toLowerCase().includes(text))));

function cellText(node, key) {
  const value = rank(node, key);
  if (key === "risk" && words.kind !== "values") return chance(node);
  if (key === "high") return interval(node);
  if (key === "focus") return hasNoLimit(node) ? "none" : value + (words.kind === "limits" ? ` ${limitsInWords(outputOf(node).limits)}` : "");
  if (key === "range" || key === "calibrated") return span(outputOf(node)[key]);
  if (key === "breaking" && value === null && node.deletions !== null) return "none found";
  if (value === null) return "–";
  if (key === "set") return node.set.join(", ") || "empty";
  if (key === "deletions") return value < 0 ? "none" : value === words.deletions ? `≥ ${value}` : value;
  if (value === "Infinity" && !isText(key)) return key === "attack" ? "none found" : "unlimited";
  return value;
}

const buttonFor = (node, onclick = null) => Object.assign(document.createElement("button"), { type: "button", textContent: node.name, onclick });

function addRow(node) {
  const row = body.insertRow();
  row.insertCell().append(buttonFor(node));
  for (const heading of headings.slice(1)) row.insertCell().textContent = cellText(node, heading.dataset.key);
  row.addEventListener("click", (event) => {
    choose(node);
    // The keyboard's clicks have no count. Scrolling would take the focused row out of sight.
    if (event.detail) element("detail").scrollIntoView({ block: "nearest" });
  });
}

function showTable(changes) {
  Object.assign(view, changes);
  const found = matching();
  view.page = Math.max(0, Math.min(view.page, Math.ceil(found.length / PAGE_ROWS) - 1));
  const start = view.page * PAGE_ROWS;
  view.shown = found.slice(start, start + PAGE_ROWS);
  body.replaceChildren();
  view.shown.forEach(addRow);
  markChosen();
  element("range").textContent = found.length ? `${start + 1} to ${start + view.shown.length} of ${found.length.toLocaleString("en")}` : "Nothing matches.";
  for (const heading of headings) {
    heading.ariaSort = heading.dataset.key !== view.key ? null : view.descending ? "descending" : "ascending";
  }
}

function markChosen() {
  view.shown.forEach((node, k) => body.rows[k].ariaCurrent = node === view.chosen ? "true" : null);
}

function turnToChosen() {
  const place = view.shown.includes(view.chosen) ? -1 : matching().indexOf(view.chosen);
  if (place < 0) markChosen();
  else showTable({ page: Math.floor(place / PAGE_ROWS) });
}

for (const heading of headings) {
  const key = heading.dataset.key;
  heading.addEventListener("click", () => showTable({ key, descending: key === view.key ? !view.descending : key === "risk", page: 0 }));
}
element("search").addEventListener("input", () => showTable({ page: 0 }));
element("search").addEventListener("keydown", (event) => {
  const found = event.key === "Enter" ? matching() : [];
  if (!found.length) return;
  choose(found.find((node) => node.name.toLowerCase() === wanted()) ?? found[0]);
  element("detail").scrollIntoView({ block: "nearest" });
});
element("previous").addEventListener("click", () => showTable({ page: view.page - 1 }));
element("next").addEventListener("click", () => showTable({ page: view.page + 1 }));
body.addEventListener("keydown", (event) => {
  const sibling = { ArrowDown: "nextElementSibling", ArrowUp: "previousElementSibling" }[event.key];
  if (!sibling) return;
  event.preventDefault();
  event.target.closest("tr")[sibling]?.querySelector("button").focus();
});
element("nodes").style.setProperty("--columns", headings.length);
showTable({});
