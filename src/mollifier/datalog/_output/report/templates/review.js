// Verdicts go by fact, and the browser keeps them for this file if it is allowed to.
const bar = byId("review");
const groups = all(".verdicts");
const storageKey = `mollifier ${location.pathname}`;
const verdicts = new Map();
let isSafe = true; // Whether closing the page would lose nothing.
try {
  for (const pair of JSON.parse(localStorage.getItem(storageKey)) ?? []) verdicts.set(...pair);
} catch { /* Then the page starts unmarked. */ }

const verdictOf = (group) => verdicts.get(group.dataset.fact) ?? "";
const shown = () => all(`#${view} .entries > li:not([hidden]) > .verdicts`);
const distinct = (some) => [...new Map(some.map((group) => [group.dataset.fact, group])).values()];

function showVerdicts() {
  for (const group of groups) {
    group.hidden = false;
    for (const button of group.children) button.ariaPressed = button.value === verdictOf(group);
  }
  const marked = distinct(groups).map(verdictOf);
  const count = (verdict) => marked.filter((each) => each === verdict).length;
  bar.querySelector("output").value = `${count("right")} right, ${count("wrong")} wrong`;
  bar.firstElementChild.hidden = !shown().length;
  bar.hidden = !shown().length && !marked.some(Boolean);
}

function mark(some, verdict) {
  for (const group of some) verdicts.set(group.dataset.fact, verdict);
  try {
    localStorage.setItem(storageKey, JSON.stringify([...verdicts].filter(([, each]) => each)));
  } catch {
    isSafe = false;
  }
  showVerdicts();
}

function download() {
  const rows = distinct([...groups.filter(verdictOf), ...shown()]);
  const lines = rows.map((group) => JSON.parse(group.dataset.row) + verdictOf(group));
  const text = `\ufeff${[bar.dataset.header, ...lines].join("\r\n")}\r\n`; // Excel needs the mark.
  const href = URL.createObjectURL(new Blob([text], { type: "text/csv" }));
  Object.assign(document.createElement("a"), { href, download: "review.csv" }).click();
  isSafe = true;
}

addEventListener("click", ({ target }) => {
  const { all: verdict } = target.dataset ?? {};
  if (target.matches(".verdicts button")) {
    mark([target.parentElement], target.ariaPressed === "true" ? "" : target.value);
  } else if (verdict) {
    mark(shown().filter((group) => !verdictOf(group)), verdict);
  } else if (verdict === "" && confirm("Take the marks off all the rows that are shown?")) {
    mark(shown(), "");
  }
});
byId("download").addEventListener("click", download);
addEventListener("beforeunload", (event) => isSafe || event.preventDefault());
addEventListener("listed", showVerdicts);
showVerdicts();
