// The address holds the view and its filters, as in #rules?search=paris, so Back restores them all.
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const byId = (id) => document.getElementById(id);
const fold = (text) => text.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase();

const form = document.querySelector("form");
const lists = new Map(all("section.view").map((section) => [
  section.id,
  all(".entries > li", section).map((element) => ({
    element,
    relation: element.dataset.relation,
    chance: Number(element.dataset.chance),
    text: fold(`${element.dataset.names} ${element.querySelector(".sentence").textContent}`),
  })),
]));
let view = "overview";

function address(name) {
  const query = String(new URLSearchParams([...new FormData(form)].filter(([, value]) => value)));
  return `#${name}${query && "?"}${query}`;
}

function filter() {
  const { search, relation, least } = Object.fromEntries(new FormData(form));
  const words = fold(search).split(/\s+/);
  const counts = new Map();
  for (const [name, entries] of lists) {
    for (const entry of entries) {
      entry.element.hidden = !(
        (!relation || entry.relation === relation)
        && entry.chance >= Number(least ?? 0)
        && words.every((word) => entry.text.includes(word))
      );
    }
    counts.set(name, entries.filter(({ element }) => !element.hidden).length);
    byId(name).querySelector("output").value = `${counts.get(name)} of ${entries.length} on this page`;
  }
  return counts;
}

function show() {
  const counts = filter();
  for (const each of all(".view")) each.hidden = each.id !== view;
  for (const link of all("a[data-view]")) {
    const name = link.dataset.view;
    link.href = address(name);
    link.ariaCurrent = name === view ? "page" : null;
    link.hidden = link.parentElement.id === "elsewhere" && !counts.get(name);
    link.querySelector("span")?.replaceChildren(counts.get(name));
  }
  byId("nothing").hidden = counts.get(view) !== 0;
  byId("reset").hidden = address(view) === `#${view}`;
  const chosen = all(".relation").find((row) => row.dataset.relation === form.relation.value);
  for (const standing of all(".standing")) {
    standing.hidden = !chosen;
    standing.replaceChildren(...(chosen?.cloneNode(true).childNodes ?? []));
  }
  dispatchEvent(new Event("listed"));
}

function restore() {
  const [name, query] = location.hash.slice(1).split("?");
  const values = new URLSearchParams(query);
  view = lists.has(name) ? name : "overview";
  for (const field of form.elements) field.value = values.get(field.name) ?? "";
  show();
}

// A run of typing is one step in the history.
function record(isTyping) {
  view = lists.has(view) ? view : "predictions";
  const step = isTyping && history.state?.isTyping && location.hash.startsWith(`#${view}`);
  history[step ? "replaceState" : "pushState"]({ isTyping }, "", address(view));
  show();
  scrollTo(0, 0);
}

form.hidden = false;
form.addEventListener("input", ({ target }) => record(target === form.search));
form.addEventListener("submit", (event) => event.preventDefault());
byId("reset").addEventListener("click", () => {
  form.reset();
  record(false);
  form.search.focus();
});
addEventListener("click", (event) => {
  const link = event.target.closest("a");
  if (!link?.hash || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  history.pushState(null, "", link.hash);
  restore();
  scrollTo(0, 0);
  if (!link.closest("nav")) document.querySelector("[aria-current]").focus();
});
addEventListener("popstate", restore);
addEventListener("pageshow", restore);
restore();
