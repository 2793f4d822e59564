const form = document.getElementById("settings");
const rows = [...document.querySelectorAll(".switches > li")];
const filter = document.getElementById("tool-filter");

filter?.addEventListener("input", () => {
  const terms = filter.value.toLowerCase().split(/\s+/);
  for (const row of rows) {
    const text = row.querySelector(".row-text").textContent.toLowerCase();
    row.hidden = !terms.every((term) => text.includes(term));
  }
});
filter?.addEventListener("keydown", (event) => event.key === "Enter" && event.preventDefault());

// After an edit, the Save button is sticky and leaving the page requires confirmation.
const markEdited = () => form.classList.add("edited");
form.addEventListener("input", (event) => event.target !== filter && markEdited());
form.addEventListener("submit", () => form.classList.remove("edited"));
addEventListener("beforeunload", (event) => form.classList.contains("edited") && event.preventDefault());

// These buttons apply only to the filtered rows, so that related tools can be toggled together.
for (const button of document.querySelectorAll("[data-switch]")) {
  button.addEventListener("click", () => {
    const isEnabled = button.dataset.switch === "on";
    for (const row of rows) if (!row.hidden) row.querySelector("input").checked = isEnabled;
    if (!rows.some((row) => row.hidden)) document.getElementById("disables-new-tools").checked = !isEnabled;
    markEdited();
  });
}
