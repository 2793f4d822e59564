// Behaviour of the shared components. Listeners are on the document, so they also apply to content that htmx swaps in.
const root = document.documentElement;

function addDelegatedListener(type, selector, handler) {
  document.addEventListener(type, (event) => {
    const element = event.target.closest?.(selector);
    if (element) handler(element, event);
  });
}

let toastTimer;
function showToast(message) {
  const toast = document.querySelector(".toast");
  toast.textContent = message;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (toast.textContent = ""), 3000);
}

// The first click always changes the visible theme; the third restores the system theme.
addDelegatedListener("click", ".theme-switch", (button) => {
  const order = matchMedia("(prefers-color-scheme: dark)").matches ? ["light", "dark"] : ["dark", "light"];
  const next = order[order.indexOf(root.dataset.theme) + 1];
  if (next) {
    root.dataset.theme = localStorage.theme = next;
  } else {
    delete root.dataset.theme;
    delete localStorage.theme;
  }
  showToast(button.dataset[next ?? "system"]);
});

addDelegatedListener("click", "[data-copy]", async (button) => {
  const source = button.dataset.copy ? document.querySelector(button.dataset.copy) : button.closest(".code").querySelector("code");
  if (navigator.clipboard) {
    await navigator.clipboard.writeText(source.textContent);
  } else {
    // A site on plain HTTP, as on an office network, has no clipboard API.
    getSelection().selectAllChildren(source);
    document.execCommand("copy");
  }
  showToast(document.body.dataset.copied);
  button.classList.add("copied");
  setTimeout(() => button.classList.remove("copied"), 2000);
});

// The second click of a double click would submit the form again, or press the button that has replaced the first.
document.addEventListener("click", (event) => {
  const button = event.target.closest?.("button, input");
  if (event.detail < 2 || button?.type !== "submit" || !button.form) return;
  event.preventDefault();
  event.stopPropagation();
}, { capture: true });

addDelegatedListener("submit", "form[data-confirm]", (form, event) => {
  if (!confirm(form.dataset.confirm)) event.preventDefault();
});

// Search changes the URL without loading a page.
addDelegatedListener("submit", ".language-switch", (form) => (form.elements.next.value = location.href));

document.addEventListener("click", (event) => {
  for (const menu of document.querySelectorAll(".menu[open]")) menu.open = menu.contains(event.target);
});

addDelegatedListener("keydown", ".menu[open]", (menu, event) => {
  if (event.key !== "Escape") return;
  menu.open = false;
  menu.querySelector("summary").focus();
});

document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.ctrlKey || event.metaKey || event.target.closest("input, textarea, select")) return;
  event.preventDefault();
  const input = document.querySelector(".search-box input");
  input?.focus();
  input?.select();
});

for (const eventType of ["htmx:sendError", "htmx:responseError"]) {
  document.addEventListener(eventType, () => showToast(document.body.dataset.failed));
}
