// Moves the values of a form that was posted after its session expired into the page's own form, if exactly one fits.
const savedForm = document.querySelector("#saved-form");
const savedValues = new FormData(savedForm);
savedValues.delete("csrfmiddlewaretoken");

// A field named "action" or "elements" shadows the form's property of that name.
const resolveUrl = (url) => new URL(url ?? "", location.href).href.split("#")[0];
const getControls = (form) => [...document.querySelectorAll("input, textarea, select, button")].filter((control) => control.form === form);
const isChoice = (control) => ["checkbox", "radio", "submit"].includes(control.type);
const savedAction = resolveUrl(savedForm.getAttribute("action"));

function acceptsValue(control, value) {
  if (control.options) return [...control.options].some((option) => option.value === value);
  return !isChoice(control) || control.value === value;
}

function acceptsSavedValues(form) {
  const controls = getControls(form);
  const actions = [form.getAttribute("action"), ...controls.map((control) => control.getAttribute("formaction")).filter(Boolean)];
  return (
    form !== savedForm &&
    !form.hidden &&
    actions.map(resolveUrl).includes(savedAction) &&
    [...savedValues].every(([name, value]) => controls.some((control) => control.name === name && acceptsValue(control, value)))
  );
}

function restoreValues(form) {
  const remainingValues = new Map([...savedValues.keys()].map((name) => [name, savedValues.getAll(name)]));
  for (const control of getControls(form)) {
    const values = savedValues.getAll(control.name);
    if (!control.name || control.disabled || control.type === "submit") continue;
    if (isChoice(control)) control.checked = values.includes(control.value);
    else if (control.options) for (const option of control.options) option.selected = values.includes(option.value);
    else if (remainingValues.get(control.name)?.length) control.value = remainingValues.get(control.name).shift();
  }
}

const matchingForms = [...document.forms].filter(acceptsSavedValues);
if (matchingForms.length === 1) {
  restoreValues(matchingForms[0]);
  matchingForms[0].closest("details")?.setAttribute("open", "");
  savedForm.remove();
}
