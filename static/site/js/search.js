// Search as you type. htmx fetches the results; this file handles history, focus and the arrow keys.
const form = document.querySelector("#search");
const input = form.querySelector("input");
const results = document.querySelector("#results");

// Do not search while an input method is composing text.
for (const type of ["input", "compositionend"]) {
  input.addEventListener(type, (event) => event.isComposing || htmx.trigger(form, "typed"));
}

// Continuous typing creates one history entry, so that Back returns to the previous search.
let hasTypingEntry = false;
input.addEventListener("focus", () => (hasTypingEntry = false));
document.addEventListener("htmx:beforeHistoryUpdate", ({ detail }) => {
  const isFromForm = detail.requestConfig.elt === form;
  const isUnchanged = detail.history.path === location.pathname + location.search;
  if (isUnchanged || (isFromForm && hasTypingEntry)) detail.history.type = "replace";
  hasTypingEntry = isFromForm && detail.requestConfig.triggeringEvent.type === "typed" && (hasTypingEntry || !isUnchanged);
});

function toggleFilters(isVisible) {
  results.classList.toggle("filtering", isVisible);
  results.querySelector("#show-filters")?.setAttribute("aria-expanded", isVisible);
}

results.addEventListener("click", (event) => {
  if (event.target.closest("#show-filters")) toggleFilters(!results.classList.contains("filtering"));
});

results.addEventListener("htmx:afterSettle", () => {
  const count = results.querySelector("#count");
  document.querySelector("#announcement").textContent = count?.textContent.trim() ?? "";
  toggleFilters(results.classList.contains("filtering"));
  // On a phone the filters are a scrolling panel, which each swap resets to its top.
  if (document.activeElement.closest(".filtering .filters")) document.activeElement.scrollIntoView({ block: "nearest" });
  if (document.activeElement === document.body) count?.focus({ preventScroll: true });
});

document.addEventListener("keydown", (event) => {
  const focusTargets = [input, ...results.querySelectorAll(".server-link")];
  const index = focusTargets.indexOf(event.target);
  const nextIndex = { ArrowDown: index + 1, ArrowUp: index - 1, Escape: index > 0 ? 0 : -1 }[event.key];
  if (index < 0 || event.isComposing || !focusTargets[nextIndex]) return;
  event.preventDefault();
  focusTargets[nextIndex].focus();
});
