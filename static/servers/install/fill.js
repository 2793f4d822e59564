// Replaces the placeholders <nonce><input index>x<value index>"z with the user's values.
// The site escaped each placeholder like any other text, so its quotation mark shows which escapes apply there.
const escapeJson = (text) => JSON.stringify(text).slice(1, -1).replace(/[\x7f-\x9f\u2028\u2029]/g, toUnicodeEscape);
const escapeUrl = (text) => encodeURIComponent(text.toWellFormed()).replace(/[!'()*]/g, toPercentEscape);

function toUnicodeEscape(char) {
  return `\\u${char.charCodeAt(0).toString(16).padStart(4, "0")}`;
}

function toPercentEscape(char) {
  return `%${char.charCodeAt(0).toString(16).toUpperCase()}`;
}

// Maps each escaped form of `"` to the shortest chain of up to three escapes that produces it.
const escapes = new Map([['"', (text) => text]]);
for (let depth = 0; depth < 3; depth++) {
  for (const [quote, inner] of [...escapes]) {
    for (const outer of [escapeJson, escapeUrl]) {
      if (!escapes.has(outer(quote))) escapes.set(outer(quote), (text) => outer(inner(text)));
    }
  }
}

// In a shell command a raw placeholder is always between single quotes.
export function fillPlaceholders(template, nonce, values, { shell = false } = {}) {
  if (!nonce) return template;
  return template.replace(new RegExp(`${nonce}(\\d+)x(\\d+)([^z]+)z`, "g"), (_, inputIndex, valueIndex, quote) => {
    const text = escapes.get(quote)(values[inputIndex]?.[valueIndex] ?? "");
    return shell ? text.replaceAll("'", `'"'"'`) : text;
  });
}

export function buildInstallLink(urlPrefix, payload) {
  const bytes = Array.from(new TextEncoder().encode(payload), (byte) => String.fromCharCode(byte));
  return urlPrefix + escapeUrl(btoa(bytes.join("")));
}
