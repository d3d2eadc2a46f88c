// The address holds the view and its filters, as in #rules?search=paris. Each step of the history
// also holds how far the page was scrolled and what had the focus, so Back restores them all.
const usual = (field) => field.dataset.usual ?? "";
const focusable = all("a[href], button, summary");

function address(name) {
  const changed = [...form.elements].filter((field) => field.value !== usual(field));
  const query = String(new URLSearchParams(changed.map((field) => [field.name, field.value])));
  return `#${name}${query && "?"}${query}`;
}

function keepPlace() {
  const place = { top: scrollY, focus: focusable.indexOf(document.activeElement) };
  history.replaceState({ ...history.state, ...place }, "");
}

function restore() {
  const [name, query] = location.hash.slice(1).split("?");
  const values = new URLSearchParams(query);
  view = lists.has(name) ? name : "overview";
  for (const field of form.elements) field.value = values.get(field.name) ?? usual(field);
  show();
  const { top, focus } = history.state ?? {};
  const rule = byId(`rule-${values.get("rule")}`)?.firstElementChild;
  if (rule && top === undefined) {
    rule.open = true;
    rule.scrollIntoView();
    rule.firstElementChild.focus();
  } else {
    focusable[focus]?.focus({ preventScroll: true });
    scrollTo(0, top ?? 0);
  }
}

// A run of typing is one step in the history.
function record(isTyping) {
  view = lists.has(view) ? view : lists.keys().next().value;
  const isSameStep = isTyping && history.state?.isTyping && location.hash.startsWith(`#${view}`);
  if (!isSameStep) keepPlace();
  history[isSameStep ? "replaceState" : "pushState"]({ isTyping }, "", address(view));
  show();
}

function follow(link) {
  keepPlace();
  history.pushState(null, "", link.hash);
  restore();
  if (!link.closest("nav") && !link.matches(".record")) document.querySelector("[aria-current]").focus();
}

history.scrollRestoration = "manual";
form.hidden = false;
form.addEventListener("input", ({ target }) => {
  record(target === form.search);
  scrollTo(0, 0);
});
form.addEventListener("submit", (event) => event.preventDefault());
addEventListener("click", (event) => {
  const target = event.target.closest("a, button, .claim");
  if (target?.hash && !event.ctrlKey && !event.metaKey) {
    event.preventDefault();
    follow(target);
  } else if (target?.id === "reset") {
    form.reset();
    record(false);
    form.search.focus();
  } else if (target?.matches(".below button")) {
    const hidden = all(`#${view} .entries > li[hidden]`);
    form.least.value = 0;
    record(false);
    hidden.find((each) => !each.hidden).querySelector("button").focus();
  } else if (target?.dataset.group) {
    const heading = all(`#${view} h3`)[target.dataset.group];
    heading.scrollIntoView();
    heading.focus();
  } else if (target?.matches(".claim") && getSelection().isCollapsed) {
    target.parentElement.querySelector("summary").click();
  }
});
addEventListener("scrollend", keepPlace);
addEventListener("popstate", restore);
addEventListener("pageshow", restore); // By then, the browser has put old values in the form.
