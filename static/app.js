// The drawer, its keys, and small comforts. Every page works without this file.
const drawer = document.getElementById("drawer");
const links = () => [...document.querySelectorAll("a[data-request]")];
let current = drawer.querySelector("[data-open]")?.dataset.open;
let underneath = current === undefined ? location.href : null;

function markCurrent() {
  for (const link of links()) link.closest("tr")?.classList.toggle("open", link.dataset.request === current);
}

function closeDrawer() {
  if (!drawer.firstElementChild) return;
  const href = underneath ?? drawer.querySelector("[data-close]")?.href;
  const link = links().find((each) => each.dataset.request === current);
  drawer.replaceChildren();
  history.replaceState({ htmx: true }, "");
  history.pushState({ htmx: true }, "", href);
  current = undefined;
  markCurrent();
  link?.focus();
}

function step(by) {
  const all = links();
  const from = all.findIndex((link) => (current === undefined ? link === document.activeElement : link.dataset.request === current));
  const link = all[from < 0 ? 0 : from + by];
  if (!link) return document.querySelector(`a[rel=${by > 0 ? "next" : "prev"}]`)?.focus();
  link.scrollIntoView({ block: "nearest" });
  link.click();
}

async function copy(button, text) {
  const label = (button.dataset.label ??= button.textContent);
  // The clipboard is closed to pages that are served over plain HTTP from another machine.
  if (!navigator.clipboard) return prompt("Copy this:", text);
  await navigator.clipboard.writeText(text);
  button.textContent = "Copied";
  setTimeout(() => (button.textContent = label), 1500);
}

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === "Escape") {
    document.querySelector(".menu[open]")?.removeAttribute("open");
    return closeDrawer();
  }
  if (event.target.closest("input, textarea, select")) return;
  if (event.key === "j" || event.key === "k") step(event.key === "j" ? 1 : -1);
  const filter = document.getElementById("filter");
  if (event.key === "/" && filter) {
    event.preventDefault();
    filter.focus();
    filter.select();
  }
});

document.addEventListener("click", (event) => {
  const at = (selector) => event.target.closest(selector);
  for (const menu of document.querySelectorAll(".menu[open]")) if (menu !== at(".menu")) menu.open = false;
  if (at("[data-close]")) {
    event.preventDefault();
    closeDrawer();
  } else if (at("[data-copy]")) {
    copy(at("[data-copy]"), document.querySelector(at("[data-copy]").dataset.copy).textContent);
  } else if (at("[data-copy-link]")) {
    copy(at("[data-copy-link]"), new URL(at("[data-copy-link]").dataset.copyLink, location).href);
  } else if (at(".rows tbody tr") && !at("a") && getSelection().isCollapsed) {
    at("tr").querySelector("a[data-request]").click();
  }
});

// With a modifier key, a link that htmx would take over still opens in a new tab.
document.addEventListener("click", (event) => {
  if ((event.ctrlKey || event.metaKey || event.shiftKey) && event.target.closest("a[hx-get]")) event.stopPropagation();
}, true);

document.addEventListener("htmx:beforeRequest", (event) => {
  const { request, quiet } = event.target.dataset;
  if (quiet !== undefined && document.hidden) event.preventDefault();
  if (request === undefined) return;
  if (current === undefined) underneath = location.href;
  current = request;
  markCurrent();
});

document.addEventListener("htmx:beforeSwap", (event) => {
  // A poll that fails or finds nothing new must not disturb the page.
  const { target, xhr } = event.detail;
  if (target.dataset.quiet === undefined) return;
  if (xhr.status !== 200 || target.shown === xhr.response) event.detail.shouldSwap = false;
  else target.shown = xhr.response;
});

document.addEventListener("htmx:afterSwap", (event) => {
  if (event.target === drawer) drawer.firstElementChild?.focus({ preventScroll: true });
});

document.addEventListener("htmx:afterRequest", (event) => {
  if (event.detail.xhr.status) document.getElementById("offline").hidden = true;
});
document.addEventListener("htmx:sendError", () => (document.getElementById("offline").hidden = false));

document.addEventListener("formdata", (event) => {
  if (event.target.dataset.tidy === undefined) return;
  for (const [name, value] of [...event.formData]) if (value === "") event.formData.delete(name);
});

document.addEventListener("submit", (event) => {
  const button = event.submitter;
  if (!event.target.dataset.busy || !button) return;
  const label = button.textContent;
  Object.assign(button, { textContent: event.target.dataset.busy, disabled: true });
  addEventListener("pageshow", () => Object.assign(button, { textContent: label, disabled: false }), { once: true });
});

markCurrent();
drawer.firstElementChild?.focus({ preventScroll: true });
