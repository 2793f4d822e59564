import { matchesCatalogUrl, readHostConfig } from "./host-config.js";

// Claude Code keeps its servers in a file that also holds megabytes of its own state.
const MAX_BYTES = 20_000_000;
const MAX_SERVERS = 900;

const labels = document.querySelector("#reader").dataset;
const configInput = document.querySelector("#config");
const readError = document.querySelector("#read-error");
const form = document.querySelector("#matches");
const formError = document.querySelector("#form-error");

const getMatchKey = (entry) => entry.url?.hostname.replace(/^\[|\]$|\.$/g, "") ?? entry.package;

// Unlike File.text(), this respects the byte order mark of a file saved as UTF-16.
function readFileText(file) {
  return new Promise((resolve) => {
    const reader = new FileReader();
    reader.addEventListener("loadend", () => resolve(reader.result ?? ""));
    reader.readAsText(file);
  });
}

class ImportError extends Error {}

async function postForm(url, pairs) {
  // Signing in again in another tab rotates the CSRF token that the page was rendered with.
  const token = document.cookie.match(/(?:^|; )csrftoken=(\w+)/)?.[1] ?? form.elements.csrfmiddlewaretoken.value;
  const headers = { Accept: "application/json", "X-CSRFToken": token };
  const body = await fetch(url, { method: "POST", headers, body: new URLSearchParams(pairs) })
    .then((response) => response.json())
    .catch(() => ({ error: document.body.dataset.failed }));
  if (body.error) throw new ImportError(body.error);
  return body;
}

const parseMasked = async (masked) => (await postForm(labels.parse, [["masked", masked]])).tree;

// The candidates may include a secret, so only the one whose button the user presses is sent.
function createPackagePicker(entry) {
  const picker = document.querySelector("#package-picker").content.firstElementChild.cloneNode(true);
  for (const name of entry.possiblePackages) {
    const button = Object.assign(document.createElement("button"), { type: "button", className: "button sm mono", textContent: name });
    button.addEventListener("click", () => {
      const showMatch = ({ candidates }) => picker.closest("li")?.replaceWith(createRow({ name: entry.name, package: name }, candidates));
      postForm(labels.match, [["package", name]]).then(showMatch, showFormError);
    });
    picker.append(button);
  }
  return picker;
}

function showFormError(error) {
  formError.textContent = error.message;
}

function createRow(entry, candidates) {
  const matches = candidates.filter((candidate) => candidate.for === getMatchKey(entry) && (!entry.url || matchesCatalogUrl(entry.url, candidate.address)));
  const servers = new Map(matches.toReversed().map((candidate) => [candidate.server, candidate]));
  const row = document.querySelector("#match").content.cloneNode(true);
  row.querySelector("strong").textContent = entry.name;
  row.querySelector(".mono").textContent = getMatchKey(entry) ?? "";
  const select = row.querySelector("select");
  select.ariaLabel = entry.name;
  if (entry.possiblePackages?.length) {
    select.replaceWith(createPackagePicker(entry));
    return row;
  }
  if (!servers.size) {
    select.replaceWith(Object.assign(document.createElement("span"), { className: "badge tone-neutral", textContent: labels.unknown }));
    return row;
  }
  // Anyone can publish a record with any package or URL, so only a single exact match is preselected.
  const options = [...servers].reverse().map(([name, { id, sure, address }]) => new Option(sure ? name : `${name} (${address})`, id));
  select.append(...(servers.size === 1 && matches[0].sure ? [...options, new Option(labels.skip, "")] : [new Option(labels.choose, ""), ...options]));
  return row;
}

async function showMatches(config) {
  if ((config.size ?? config.length) > MAX_BYTES) throw new ImportError(labels.large);
  const entries = await readHostConfig(config instanceof File ? await readFileText(config) : config, parseMasked);
  if (!entries.length) throw new ImportError(labels.empty);
  if (entries.length > MAX_SERVERS) throw new ImportError(labels.large);
  const queries = entries.filter(getMatchKey).map((entry) => [entry.url ? "host" : "package", getMatchKey(entry)]);
  const { candidates } = await postForm(labels.match, queries);
  form.querySelector("ul").replaceChildren(...entries.map((entry) => createRow(entry, candidates)));
  form.hidden = false;
  form.querySelector("h2").focus();
}

function loadConfig(config) {
  form.hidden = true;
  readError.textContent = formError.textContent = "";
  showMatches(config).catch((error) => (readError.textContent = error instanceof ImportError ? error.message : labels.invalid));
}

// The pasted config exists only in this page, so an error must not load another.
form.addEventListener("submit", (event) => {
  event.preventDefault();
  formError.textContent = "";
  const fields = [...new FormData(form)].filter(([name]) => name !== "csrfmiddlewaretoken");
  postForm(location.pathname, fields).then(({ url }) => location.assign(url), showFormError);
});

document.querySelector("#read").addEventListener("click", () => loadConfig(configInput.value));
document.querySelector("#config-file").addEventListener("change", ({ target }) => {
  const [file] = target.files;
  target.value = "";  // So that the same file can be selected again after it is corrected.
  if (file) loadConfig(file);
});
