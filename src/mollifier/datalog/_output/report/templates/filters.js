// Which entries the view and its filters show, and the counts that go with them.
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const byId = (id) => document.getElementById(id);
const number = (count) => count.toLocaleString("en");

// Letters that Unicode does not take apart into a plain letter and an accent.
const PLAIN = { ß: "ss", æ: "ae", œ: "oe", ø: "o", ł: "l", đ: "d", ð: "d", þ: "th", ı: "i", ħ: "h" };
const fold = (text) => text
  .toLowerCase()
  .replace(/['‘’‚‛ʼʻ′`´＇"“”„]/g, "")
  .normalize("NFKD")
  .replace(/\p{M}/gu, "")
  .replace(/[^ -~]/g, (letter) => PLAIN[letter] ?? letter);

// A whole number matches only itself, so that 276 does not find 12760.
function matcher(word) {
  if (!/^\d+$/.test(word)) return (text) => text.includes(word);
  const pattern = new RegExp(`(?<!\\d)${word}(?!\\d)`);
  return (text) => pattern.test(text);
}

const form = document.querySelector("form");
const lists = new Map(all("section.view").map((section) => [
  section.id,
  all(".entries > li", section).map((element) => ({
    element,
    relation: element.dataset.relation,
    chance: Number(element.dataset.chance ?? 1), // No threshold hides a rule.
    text: fold([
      element.dataset.names,
      ...all(".claim, .cells bdi, summary > .sentence", element).map((each) => each.textContent),
    ].join(" ")),
  })),
]));
let view = "overview";

function filter(name) {
  const [section, relation, least] = [byId(name), form.relation.value, Number(form.least.value)];
  const tests = fold(form.search.value).split(/\s+/).map(matcher);
  const own = lists.get(name).filter((entry) => !relation || entry.relation === relation);
  const matching = own.filter((entry) => tests.every((test) => test(entry.text)));
  const shown = new Set(matching.filter((entry) => entry.chance >= least));
  for (const entry of lists.get(name)) entry.element.toggleAttribute("hidden", !shown.has(entry));
  section.querySelector("output").value = number(shown.size);
  all(".group", section).forEach((group, place) => {
    const count = group.querySelectorAll(".entries > li:not([hidden])").length;
    const button = section.querySelector(`[data-group="${place}"]`);
    for (const each of [group, button].filter(Boolean)) {
      each.hidden = !count;
      each.querySelector("h3 output, :scope > span")?.replaceChildren(number(count));
    }
  });
  if (section.dataset.tallies) {
    sayWhatIsCut(section, own, Math.max(least, form.least.dataset.lowest));
    const [below, rest] = [section.querySelector(".below"), matching.length - shown.size];
    below.hidden = !rest;
    below.firstChild.textContent = `Show ${number(rest)} more, under ${Math.round(100 * least)}%`;
  }
  return shown.size;
}

// A tally has the counts of all that were found, and the chance below which the search stopped.
function sayWhatIsCut(section, entries, least) {
  const tallies = new Map(JSON.parse(section.dataset.tallies));
  const unseen = [{}, section.id === "doubts" ? tallies.get("")[1] : 0];
  const [counts, floor] = tallies.get(form.relation.value) ?? unseen;
  const [found, held] = [counts[least] ?? 0, entries.filter(({ chance }) => chance >= least).length];
  const note = section.querySelector(".cut");
  const whole = floor < least ? `the ${number(found)}` : found > held ? `${number(found)} or more` : "those";
  note.hidden = held >= found && floor < least;
  note.querySelector("output").value = `This page holds only ${number(held)} of ${whole} that reach ${100 * least}%.`;
  note.querySelector("code span")?.replaceChildren(least);
}

function show() {
  const counts = new Map([...lists.keys()].map((name) => [name, filter(name)]));
  for (const each of all(".view")) each.hidden = each.id !== view;
  document.body.classList.add("ready");
  for (const link of all("a[data-view]")) {
    const name = link.dataset.view;
    link.href = address(name);
    link.ariaCurrent = name === view ? "page" : null;
    link.hidden = link.parentElement.id === "elsewhere" && !counts.get(name);
    link.querySelector("span")?.replaceChildren(number(counts.get(name)));
  }
  form.least.disabled = view === "rules";
  byId("nothing").hidden = counts.get(view) !== 0;
  byId("reset").hidden = address(view) === `#${view}`;
  const standing = document.querySelector(`#${view} .standing`);
  if (standing) {
    const chosen = all(".relation").findLast((row) => row.dataset.relation === form.relation.value);
    standing.hidden = !chosen || (view === "empty" && counts.get(view) > 0);
    standing.replaceChildren(...(chosen?.cloneNode(true).childNodes ?? []));
  }
  dispatchEvent(new Event("listed"));
}
