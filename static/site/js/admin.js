// The admin's autocomplete hides the labelled field, and its replacement has no accessible name.
// jQuery runs this after the widget's own set-up, which was queued first.
window.django?.jQuery?.(() => {
  for (const select of document.querySelectorAll("select.admin-autocomplete")) {
    for (const part of select.nextElementSibling.querySelectorAll("[role=combobox], [role=textbox]")) part.ariaLabel = select.labels[0].textContent;
  }
});
