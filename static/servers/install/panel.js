// The install panel. Requests carry the names of the filled fields, never their values.
import { connectProfileForm, isStorable } from "./profile_form.js";
import { getFieldKey, parseField } from "./fields.js";
import { buildInstallLink, fillPlaceholders } from "./fill.js";

const HOST_COOKIE = "plaza_host";
const getDefaultHost = () => document.cookie.match(new RegExp(`(?:^|; )${HOST_COOKIE}=([a-z0-9-]+)`))?.[1];

function setDefaultHost(host) {
  document.cookie = `${HOST_COOKIE}=${host}; path=/; max-age=31536000; samesite=lax`;
  markDefaultHost();
}

function markDefaultHost() {
  for (const button of document.querySelectorAll("[data-remember]")) button.ariaPressed = button.dataset.remember === getDefaultHost();
}

class InstallPanel {
  #template; // The output element, with its placeholders.
  #renderedQuery; // The query string that produced #template.
  #requestedQuery;
  #typedValues = new Map();

  constructor(root) {
    this.root = root;
    this.#template = this.getPart("output").cloneNode(true);
    this.#renderedQuery = this.#requestedQuery = this.buildQuery({ withoutFields: true });
    root.addEventListener("input", () => this.update());
    root.addEventListener("click", (event) => {
      const chip = event.target.closest(".chips a");
      if (!chip || event.ctrlKey || event.metaKey || event.shiftKey) return;
      event.preventDefault();
      this.selectChip(chip);
    });
    // The page may come from a cache, or from the history with its fields restored.
    const defaultChip = root.querySelector(`[data-host="${getDefaultHost()}"]`);
    if (defaultChip && !new URLSearchParams(location.search).has("host")) this.markSelected(defaultChip);
    connectProfileForm(this);
    this.update();
  }

  getPart(name, container = this.root) {
    return container.querySelector(`[data-part="${name}"]`);
  }

  get fields() {
    return [...this.root.querySelectorAll("[data-input]")];
  }

  markSelected(chip) {
    for (const other of chip.parentElement.children) other.ariaCurrent = other === chip ? "true" : null;
  }

  selectChip(chip) {
    this.markSelected(chip);
    const url = new URL(location);
    url.searchParams.delete(chip.dataset.host ? "host" : "way");
    if (chip.dataset.option) url.searchParams.set("way", chip.dataset.option);
    history.replaceState(history.state, "", url);
    this.update();
  }

  get optionId() {
    return this.root.querySelector("[data-option][aria-current]")?.dataset.option ?? this.getPart("inputs").dataset.for;
  }

  buildQuery({ withoutFields = false } = {}) {
    const query = new URLSearchParams({
      host: this.root.querySelector("[data-host][aria-current]").dataset.host,
      way: this.optionId,
    });
    if (withoutFields) return query.toString();
    for (const field of this.fields) {
      const name = field.dataset.input;
      const { values, scheme } = parseField(field);
      if (scheme) query.append(`scheme.${name}`, scheme);
      for (const value of values) {
        if (field.matches("select")) query.append(`choice.${name}`, value);
        else query.append("filled", name);
      }
    }
    for (const checkbox of this.root.querySelectorAll("[data-include]:checked")) query.append("wanted", checkbox.dataset.include);
    return query.toString();
  }

  async update() {
    this.showUnsavedFields();
    const query = this.buildQuery();
    const isPending = query === this.#requestedQuery;
    this.#requestedQuery = query;
    if (query === this.#renderedQuery) return this.renderOutput();
    // Until the response arrives, the stale config must not be copied and its link not followed.
    Object.assign(this.getPart("output"), { inert: true, ariaBusy: "true" });
    if (isPending) return;
    const body = await this.fetchBody(query);
    if (query !== this.#requestedQuery) return;
    if (!body) {
      this.#requestedQuery = null;
      this.getPart("failure").hidden = false;
      return;
    }
    this.#template = this.getPart("output", body);
    this.#renderedQuery = query;
    this.replaceInputs(this.getPart("inputs", body));
    this.update();
  }

  async fetchBody(query) {
    try {
      const response = await fetch(`${this.root.dataset.source}?${query}`, { headers: { "HX-Request": "true" } });
      return response.ok ? new DOMParser().parseFromString(await response.text(), "text/html") : null;
    } catch {
      return null;
    }
  }

  // Each option has its own inputs. A typed value is restored whenever an input with the same name is shown.
  replaceInputs(inputs) {
    if (inputs.dataset.for === this.getPart("inputs").dataset.for) return;
    for (const field of this.fields) this.#typedValues.set(getFieldKey(field), field.value);
    this.getPart("inputs").replaceWith(inputs);
    for (const field of this.fields) field.value = this.#typedValues.get(getFieldKey(field)) ?? "";
  }

  restoreValues(optionId, values) {
    this.#typedValues = new Map(values);
    for (const field of this.fields) field.value ||= this.#typedValues.get(getFieldKey(field)) ?? "";
    const chip = this.root.querySelector(`[data-option="${CSS.escape(optionId)}"]`);
    if (chip && !new URLSearchParams(location.search).has("way")) this.markSelected(chip);
  }

  showUnsavedFields() {
    const names = this.fields.filter((field) => field.value.trim() && !isStorable(field)).map((field) => field.dataset.input);
    this.getPart("unsaved").hidden = !names.length;
    this.getPart("unsaved").lastElementChild.textContent = names.join(", ");
  }

  // Returns whether every field is valid. The site rejects the same values when it fills in a config itself.
  validateFields({ expands, expandsError }) {
    const errors = this.fields.map((field) => {
      const { values, error } = parseField(field);
      const isExpanded = expands && field.matches(":not(select)") && values.some((value) => new RegExp(expands).test(value));
      const message = error || (isExpanded ? expandsError : "");
      field.ariaInvalid = message ? "true" : null;
      field.parentElement.querySelector(".errorlist").textContent = message;
      return message;
    });
    return !errors.some(Boolean);
  }

  renderOutput() {
    const output = this.#template.cloneNode(true);
    const isValid = this.validateFields(output.dataset);
    this.getPart("invalid").hidden = isValid;
    if (!isValid) output.replaceChildren();
    const values = Object.fromEntries(this.fields.map((field) => [field.dataset.index, parseField(field).values]));
    const fill = (text, options) => fillPlaceholders(text, output.dataset.nonce, values, options);
    for (const element of output.querySelectorAll("[data-fill]")) {
      const code = element.querySelector("code") ?? element;
      code.textContent = fill(code.textContent, { shell: element.dataset.fill === "shell" });
    }
    for (const link of output.querySelectorAll("[data-url-prefix]")) {
      link.href = buildInstallLink(fill(link.dataset.urlPrefix), fill(link.dataset.payload));
    }
    this.getPart("file", output)?.toggleAttribute("open", Boolean(this.getPart("file")?.open));
    this.getPart("failure").hidden = true;
    this.getPart("output").replaceWith(output);
  }
}

document.addEventListener("click", (event) => {
  const choice = event.target.closest("[data-host], [data-remember]");
  if (choice) setDefaultHost(choice.dataset.host ?? choice.dataset.remember);
});
markDefaultHost();
for (const root of document.querySelectorAll('.install[data-source]:has([data-part="output"])')) new InstallPanel(root);
