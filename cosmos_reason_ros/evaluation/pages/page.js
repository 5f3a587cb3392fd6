"use strict";
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const tabs = all("[role=tab]");
const dialog = document.querySelector("dialog");
let enlarged = null;

function showStream() {
  const chosen = tabs.find((tab) => `#${tab.dataset.stream}` === location.hash) ?? tabs.find((tab) => "labelled" in tab.dataset) ?? tabs[0];
  for (const tab of tabs) tab.setAttribute("aria-selected", tab === chosen);
  for (const panel of all("[role=tabpanel]")) panel.hidden = panel.dataset.stream !== chosen.dataset.stream;
}

function setUpFilters(filters) {
  const panel = filters.closest("section");
  const list = panel.querySelector(".items");
  const items = [...list.children];
  const words = new Map(items.map((item) => [item, all("dd, pre, .where", item).map((part) => part.textContent).join(" ").toLowerCase()]));
  const [buttons, search, order] = [all("button", filters), filters.querySelector("input"), filters.querySelector("select")];
  let pressed = buttons[0];
  const passes = (item, button) => ["", item.dataset.outcome].includes(button.dataset.outcome);

  function apply() {
    const found = items.filter((item) => words.get(item).includes(search.value.trim().toLowerCase()));
    for (const item of items) item.hidden = !(found.includes(item) && passes(item, pressed));
    for (const button of buttons) {
      button.setAttribute("aria-pressed", button === pressed);
      button.dataset.count = found.filter((item) => passes(item, button)).length;
    }
    panel.querySelector(".none").hidden = items.some((item) => !item.hidden);
  }

  for (const button of buttons) {
    button.hidden = button !== pressed && !items.some((item) => passes(item, button));
    button.onclick = () => { pressed = button; apply(); };
  }
  search.oninput = apply;
  order.onchange = () => list.append(...items.sort((a, b) => a.dataset[order.value] - b.dataset[order.value]));
  list.onclick = (event) => event.target.closest("button.picture") && enlarge(event.target.closest("article"), 0);
  apply();
}

function enlarge(item, step) {
  const shown = [...item.parentElement.children].filter((other) => !other.hidden);
  const index = (shown.indexOf(item) + step + shown.length) % shown.length;
  enlarged = shown[index];
  const copy = enlarged.cloneNode(true);
  for (const details of all("details", copy)) details.open = true;
  dialog.querySelector(".shown").replaceChildren(copy);
  dialog.querySelector(".count").textContent = `${index + 1} of ${shown.length}`;
  if (!dialog.open) dialog.showModal();
}

for (const tab of tabs) tab.onclick = () => { history.replaceState(null, "", `#${tab.dataset.stream}`); showStream(); };
all(".filters").forEach(setUpFilters);
dialog.onclick = ({ target }) => {
  if (target.dataset.step) enlarge(enlarged, Number(target.dataset.step));
  else if (target === dialog || target.matches(".close")) dialog.close();
};
addEventListener("keydown", ({ key }) => {
  const step = { ArrowLeft: -1, ArrowRight: 1 }[key];
  if (dialog.open && step) enlarge(enlarged, step);
});
addEventListener("hashchange", showStream);
showStream();
