// Passes the panel's settings to the "Add to profile" form, and preserves them during sign-in. Secrets are excluded.
import { getFieldKey, getTypedValues } from "./fields.js";

// The same decision as registry.hosts.secret_detection.may_store, whose pattern is empty for an input that is no setting.
export function isStorable(field) {
  const pattern = field.parentElement.dataset.privatePattern;
  if (!pattern) return false;
  return field.matches("select") || !getTypedValues(field).some((value) => new RegExp(pattern).test(value));
}

function getSettingFields(panel) {
  return panel.fields.filter((field) => getTypedValues(field).length && isStorable(field));
}

export function connectProfileForm(panel) {
  // htmx builds a FormData from the form too, so this covers both kinds of submission.
  document.addEventListener("formdata", ({ target, formData }) => {
    if (target.id !== "enable") return;
    const fields = getSettingFields(panel);
    // If the user selected no option, the site restores an earlier pin.
    if (fields.length || new URLSearchParams(location.search).has("way")) formData.set("way", panel.optionId);
    for (const field of fields) {
      for (const value of getTypedValues(field)) formData.append(`value.${field.dataset.input}`, value);
    }
  });

  const storageKey = `install:${panel.root.dataset.source}`;
  addEventListener("pagehide", () => {
    const values = getSettingFields(panel).map((field) => [getFieldKey(field), field.value]);
    if (values.length) sessionStorage.setItem(storageKey, JSON.stringify({ optionId: panel.optionId, values }));
  });
  try {
    const saved = JSON.parse(sessionStorage.getItem(storageKey));
    sessionStorage.removeItem(storageKey);
    if (saved) panel.restoreValues(saved.optionId, saved.values);
  } catch {
    // The browser blocks storage.
  }
}
