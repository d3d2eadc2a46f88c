// Show the rows that hold every word typed, under their labels or their own names.
const box = document.getElementById("search");
const fold = (text) => text.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase();
const lists = [...document.querySelectorAll("section:has(output)")].map((section) => ({
  tally: section.querySelector("output"),
  rows: [...section.querySelectorAll("[data-names]")].map((element) => ({
    element,
    text: fold(`${element.dataset.names} ${element.querySelector("code").textContent}`),
  })),
}));

function filter() {
  const words = fold(box.value).split(/\s+/);
  for (const { tally, rows } of lists) {
    for (const { element, text } of rows) {
      element.hidden = !words.every((word) => text.includes(word));
    }
    const shown = rows.filter(({ element }) => !element.hidden).length;
    tally.value = shown < rows.length ? `${shown} of ${rows.length}` : rows.length;
  }
}

box.addEventListener("input", filter);
filter();
