// Reads a field of the install panel, using the data attributes of its container (registry.hosts.launch_specs.Input).

// A secret must not move into a plain field of the same name, which would be sent to the profile.
export function getFieldKey(field) {
  return `${field.type === "password" ? "secret" : "plain"}:${field.dataset.input}`;
}

export function getTypedValues(field) {
  if (field.matches("select")) return field.value ? [field.value] : [];
  return field.value.split("\n").map((line) => line.trim()).filter(Boolean);
}

// Returns the texts that replace the field's placeholders. A URL's scheme is returned separately, for the site to render.
export function parseField(field) {
  let values = getTypedValues(field);
  if (field.matches("select")) return { values };
  const { prefix, pattern, error, isUrl } = field.parentElement.dataset;
  values = values.map((value) => (value.toLowerCase().startsWith(prefix.toLowerCase()) ? value.slice(prefix.length) : value));
  if (pattern) values = values.map((value) => value.match(new RegExp(`^(?:${pattern})$`, "i"))?.[1]);
  if (values.includes(undefined)) return { values: [], error };
  if (isUrl === undefined || !values.length) return { values };
  const [, scheme, rest] = values[0].match(/^(\w+):\/\/(.*)/);
  return { values: [rest], scheme: scheme.toLowerCase() };
}
