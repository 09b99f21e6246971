const PAGE_ROWS = 10;
const headings = [...document.querySelectorAll("#nodes th")];
const body = document.querySelector("#nodes tbody");
const collator = new Intl.Collator(undefined, { numeric: true });
const view = { key: "risk", descending: true, page: 0, chosen: nodes[0] };
const isText = (key) => ["name", "label", "truth"].includes(key);

function compare(a, b) {
  const [x, y] = [a[view.key], b[view.key]];
  if (x === null || y === null) return (x === null) - (y === null);
  const order = isText(view.key) ? collator.compare(x, y) : Number(x) - Number(y) || 0;
  return view.descending ? -order : order;
}

function matching() {
  const wanted = element("search").value.trim().toLowerCase();
  const found = nodes.filter((node) => [node.name, node.label, node.truth].some((text) => text?.toLowerCase().includes(wanted)));
  // The nodes come in the order of their fragility. A whole name goes before those that contain it.
  if (view.key !== "risk" || !view.descending) found.sort(compare);
  return found.sort((a, b) => (b.name.toLowerCase() === wanted) - (a.name.toLowerCase() === wanted));
}

function cellText(node, key) {
  if (key === "risk" && words.classifier) return chance(node);
  if (key === "high") return interval(node);
  if (node[key] === "Infinity" && !isText(key)) return key === "attack" ? "no flip found" : "unlimited";
  return node[key] ?? "–";
}

function addRow(node) {
  const row = body.insertRow();
  const button = Object.assign(document.createElement("button"), { type: "button", textContent: node.name });
  row.insertCell().append(button);
  for (const heading of headings.slice(1)) row.insertCell().textContent = cellText(node, heading.dataset.key);
  if (node === view.chosen) row.ariaCurrent = "true";
  row.addEventListener("click", (event) => {
    for (const other of body.rows) other.ariaCurrent = other === row ? "true" : null;
    showDetail(view.chosen = node);
    // The keyboard's clicks have no count. Scrolling would take the focused row out of sight.
    if (event.detail) element("detail").scrollIntoView({ block: "nearest" });
  });
}

function showTable(changes) {
  Object.assign(view, changes);
  const found = matching();
  view.page = Math.max(0, Math.min(view.page, Math.ceil(found.length / PAGE_ROWS) - 1));
  const start = view.page * PAGE_ROWS, shown = found.slice(start, start + PAGE_ROWS);
  body.replaceChildren();
  shown.forEach(addRow);
  say("range", shown.length ? `${start + 1} to ${start + shown.length} of ${found.length.toLocaleString("en")}` : "Nothing matches.");
  for (const heading of headings) {
    heading.ariaSort = heading.dataset.key !== view.key ? null : view.descending ? "descending" : "ascending";
  }
}

for (const heading of headings) {
  const key = heading.dataset.key;
  heading.addEventListener("click", () => showTable({ key, descending: key === view.key ? !view.descending : key === "risk", page: 0 }));
}
element("search").addEventListener("input", () => showTable({ page: 0 }));
element("previous").addEventListener("click", () => showTable({ page: view.page - 1 }));
element("next").addEventListener("click", () => showTable({ page: view.page + 1 }));
body.addEventListener("keydown", (event) => {
  const sibling = { ArrowDown: "nextElementSibling", ArrowUp: "previousElementSibling" }[event.key];
  if (!sibling) return;
  event.preventDefault();
  event.target.closest("tr")[sibling]?.querySelector("button").focus();
});
showTable({});
showDetail(view.chosen);
