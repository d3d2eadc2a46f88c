// A mark is a verdict and perhaps a typed value. The browser stores each under a key of its own, by
// file and fact, so that two tabs never write over each other's marks.
const bar = byId("review");
const groups = all(".verdicts");
const unstored = new Map(); // Marks that the browser would not keep.
let isSafe = true; // Whether closing the page would lose nothing.
let placeInList = null;

const keyOf = (group) => `mollifier ${location.pathname} ${group.dataset.fact}`;
const shown = () => all(`#${view} .entries > li:not([hidden]) > .verdicts`);
const distinct = (some) => [...new Map(some.map((group) => [group.dataset.fact, group])).values()];

function markOf(group) {
  let mark = unstored.get(keyOf(group));
  try {
    mark ??= JSON.parse(localStorage.getItem(keyOf(group)));
  } catch { /* Then it is unmarked. */ }
  // A later report in the same file may no longer offer the repair that was accepted.
  const isStale = mark?.verdict === "repair" && mark.repair !== group.dataset.repair;
  return mark && !isStale ? mark : { verdict: "", value: "" };
}

function setMark(group, verdict, value = "") {
  const mark = { verdict, value, repair: group.dataset.repair };
  try {
    if (verdict) localStorage.setItem(keyOf(group), JSON.stringify(mark));
    else localStorage.removeItem(keyOf(group));
    unstored.delete(keyOf(group));
  } catch {
    unstored.set(keyOf(group), mark);
    isSafe = false;
  }
}

// What is marked wrong gets a box for the right value.
function showCorrection(group, { verdict, value }) {
  let label = group.parentElement.querySelector(".correction");
  if (verdict !== "wrong") return label?.remove();
  if (!label) {
    label = Object.assign(document.createElement("label"), { className: "correction" });
    label.append(group.dataset.asks, document.createElement("input"));
    label.lastChild.placeholder = "if you know it";
    group.after(label);
  }
  if (label.lastChild.value !== value) label.lastChild.value = value;
}

function showMarks() {
  const counts = { right: 0, wrong: 0, repair: 0, "": 0 };
  const seen = new Set();
  for (const group of groups) {
    const mark = markOf(group);
    if (!seen.has(group.dataset.fact)) counts[mark.value.trim() ? "repair" : mark.verdict] += 1;
    seen.add(group.dataset.fact);
    if (!group.hidden && group.shownMark === mark.verdict + mark.value) continue;
    Object.assign(group, { hidden: false, shownMark: mark.verdict + mark.value });
    for (const button of group.children) button.ariaPressed = button.value === mark.verdict;
    showCorrection(group, mark);
  }
  const mended = counts.repair ? `, ${number(counts.repair)} mended` : "";
  bar.querySelector("output").value = `${number(counts.right)} right, ${number(counts.wrong)} wrong${mended}`;
  byId("bulk").hidden = !shown().length;
  bar.hidden = byId("skip").hidden = !shown().length && counts[""] === seen.size;
}

// A row's last two cells are its correction and its verdict. A spreadsheet does not run a cell that
// starts with an apostrophe, and reading takes that off again.
function lineOf(group) {
  const { verdict, value } = markOf(group);
  const typed = value.trim().replace(/^(?='*\s*[=+\-@])/, "'");
  const correction = typed && `"${typed.replaceAll('"', '""')}"`;
  return `${JSON.parse(group.dataset.row).slice(0, -1)}${correction},${verdict}`;
}

function download() {
  const lines = distinct([...groups.filter((group) => markOf(group).verdict), ...shown()]).map(lineOf);
  const text = `\ufeff${[bar.dataset.header, ...lines].join("\r\n")}\r\n`; // Excel needs the mark.
  const href = URL.createObjectURL(new Blob([text], { type: "text/csv" }));
  Object.assign(document.createElement("a"), { href, download: "review.csv" }).click();
  isSafe = true;
}

addEventListener("click", ({ target }) => {
  const { all: verdict } = target.dataset ?? {};
  if (target.matches(".verdicts button")) {
    setMark(target.parentElement, target.ariaPressed === "true" ? "" : target.value);
  } else if (verdict) {
    for (const group of shown()) if (!markOf(group).verdict) setMark(group, verdict);
  } else if (verdict === "" && confirm("Take the marks off all the rows that are shown?")) {
    for (const group of shown()) setMark(group, "");
  } else return;
  showMarks();
});
addEventListener("input", ({ target }) => {
  if (!target.matches(".correction input")) return;
  setMark(target.parentElement.previousElementSibling, "wrong", target.value);
  showMarks();
});
addEventListener("keydown", ({ key, target }) => {
  if (key !== "Escape" || bar.hidden || form.contains(target)) return;
  if (bar.contains(target)) return placeInList?.focus();
  placeInList = target;
  byId("download").focus({ preventScroll: true });
});
byId("skip").addEventListener("click", () => byId("download").focus({ preventScroll: true }));
byId("download").addEventListener("click", download);
addEventListener("beforeunload", (event) => isSafe || event.preventDefault());
for (const name of ["listed", "storage", "focus"]) addEventListener(name, showMarks);
