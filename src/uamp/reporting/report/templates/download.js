const FORMULA = /^(?![+-]?\d+\.?\d*$)[=+\-@\t\r]/; // Text that a spreadsheet would run.
const csvText = (text) => `"${FORMULA.test(text) ? "'" : ""}${text.replaceAll('"', '""')}"`;
const csvNumber = (value) => ({ Infinity: "inf", "-Infinity": "-inf" })[value] ?? value ?? "";

function outputFields(node, place) {
  const output = outputOf(node, place), shown = [...element("outputs").tHead.rows[0].cells].map(({ dataset }) => dataset.key);
  const pairs = ["limits", "range", "reached", "calibrated"].filter((key) => shown.includes(key));
  const ends = pairs.flatMap((key) => ["low", "high"].map((end, k) => [` ${key} ${end}`, output[key]?.[k]]));
  return [["", output.value], [" std", output.std], ...ends].map(([part, value]) => [output.name + part, csvNumber(value)]);
}

// A column's names and cells in the file, where numbers are plain.
function fields(node, heading) {
  const key = heading.dataset.key, title = heading.querySelector("button").textContent;
  if (placeOf(key) !== null) return outputFields(node, placeOf(key));
  if (key === "range" || key === "calibrated") return [];
  if (key === "high") return ["low", "high"].map((end) => [`${title} ${end}`, csvNumber(node[end])]);
  if (key === "set" || key === "breaking") return [[title, csvText(node[key]?.join("; ") ?? "")]];
  return [[title, isText(key) ? csvText(rank(node, key) ?? "") : csvNumber(node[key])]];
}

element("download").addEventListener("click", () => {
  const rows = sorted(nodes).map((node) => [...headings.flatMap((heading) => fields(node, heading)), ["Number", node.row]]);
  const lines = [rows[0].map(([name]) => csvText(name)), ...rows.map((row) => row.map(([, cell]) => cell))];
  // The mark at the start tells Excel that this is UTF-8.
  const file = new Blob(["\ufeff", ...lines.map((cells) => `${cells.join(",")}\r\n`)], { type: "text/csv" });
  Object.assign(document.createElement("a"), { href: URL.createObjectURL(file), download: `${words.row}s.csv` }).click();
});
