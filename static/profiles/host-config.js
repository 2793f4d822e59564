// Parses a host's config in the browser and extracts only the URL or package of each server.
// The environment, headers and other arguments are never extracted, so no secret has to be detected.

import { identifyCommand, splitCommandLine } from "./command-line.js";

const SERVER_LIST_KEYS = ["mcpServers", "servers", "context_servers", "mcp_servers", "mcp", "extensions"];
const URL_KEYS = ["url", "serverUrl", "httpUrl", "baseUrl", "uri"];
const STRING = String.raw`"[^"\\\n]*(?:\\.[^"\\\n]*)*"`;
// A YAML indicator (list, block, merge or anchor), or else a word: any text between whitespace and punctuation.
const YAML_INDICATOR_OR_WORD = /(?<![^\s[{,])(?:(?:---|-|[|>][+-]?)(?!\S)|<<|[&*])|((?:\\["\\]|[^\s{}[\]:,="'#.])+)/g;

const isObject = (value) => value !== null && typeof value === "object";

function parseJsonc(text) {
  const keepStrings = (match, string) => string ?? "";
  const stripped = text
    .replace(new RegExp(String.raw`(${STRING})|//[^\n]*|/\*[^]*?(?:\*/|$)`, "g"), keepStrings)
    .replace(new RegExp(String.raw`(${STRING})|,(?=\s*(?:[}\]]|$))`, "g"), keepStrings)
    .trim();
  // READMEs often show a part of the file, without the outer braces.
  return JSON.parse(stripped.startsWith('"') ? `{${stripped}}` : stripped);
}

// A browser has no parser for TOML or YAML, so the site parses a copy in which every word is a number.
// A number is valid as a key and as a value, and one that begins and ends in 1 keeps its digits in a fraction.
async function parseMasked(text, parse) {
  const numbers = new Map();
  const masked = text.replace(YAML_INDICATOR_OR_WORD, (match, word) => {
    if (word && !numbers.has(word)) numbers.set(word, `1${numbers.size}1`);
    return numbers.get(word) ?? match;
  });
  const words = [...numbers.keys()];
  const unmask = (node) => {
    if (Array.isArray(node)) return node.map(unmask);
    if (isObject(node)) return Object.fromEntries(Object.entries(node).map((pair) => pair.map(unmask)));
    return String(node ?? "").replace(/1(\d+)1/g, (number, index) => words[index]);
  };
  return unmask(await parse(masked));
}

function findEntries(root) {
  const entries = collectEntries(root, false);
  return entries.length ? entries : collectEntries(isEntry(root) ? [root] : root, true);
}

function isEntry(fields) {
  const command = fields.command?.path ?? fields.command ?? fields.cmd;
  return Array.isArray(command) || [command, ...URL_KEYS.map((key) => fields[key])].some((value) => typeof value === "string");
}

function collectEntries(node, isServerList, depth = 0) {
  if (!isObject(node) || depth > 6) return [];
  return Object.entries(node).flatMap(([key, value]) => {
    if (!isObject(value)) return [];
    const entry = { ...value, ...(isObject(value.transport) ? value.transport : {}) };
    if (isServerList && isEntry(entry)) return [{ ...entry, name: Array.isArray(node) ? entry.name : key }];
    return collectEntries(value, SERVER_LIST_KEYS.includes(key), depth + 1);
  });
}

function identifyEntryCommand(entry) {
  const command = isObject(entry.command) && !Array.isArray(entry.command) ? entry.command : {};
  const line = command.path ?? entry.command ?? entry.cmd ?? [];
  const toWords = (value) => (typeof value === "string" ? splitCommandLine(value) : [value].flat().map(String));
  const args = toWords(command.args ?? entry.args ?? []);
  // A program's path may contain spaces without being quoted.
  const isProgramPath = typeof line === "string" && /^([a-z]:[\\/]|[/~])(?!.*\s([-/~.]|[a-z]:))/i.test(line);
  return identifyCommand([...toWords(line), ...args]) ?? (isProgramPath ? identifyCommand([line, ...args]) : undefined);
}

function identifyEntry(entry) {
  const { url: bridgedUrl, ...packages } = identifyEntryCommand(entry) ?? {};
  const address = bridgedUrl ?? URL_KEYS.map((key) => entry[key]).find(Boolean);
  const name = String(entry.name ?? "");
  if (URL.canParse(address) && /^https?:$/.test(new URL(address).protocol)) return { name, url: new URL(address) };
  return { name, ...packages };
}

/** Return the name and the `identifyCommand` fields of each server in a JSON, JSONC, TOML or YAML config. Throw on invalid syntax. */
export async function readHostConfig(source, parse) {
  const text = source.replace(/\r\n?/g, "\n").replace(/^\uFEFF/, "").replace(/^ *```.*$/gm, "").trimEnd();
  const root = /^\s*(\{|"|\/[/*]|\[\s*\{)/.test(text) ? parseJsonc(text) : await parseMasked(text, parse);
  return findEntries(root).map(identifyEntry);
}

/** Return whether the path of `url` matches `catalogUrl`, which may be a template. Queries and credentials are ignored. */
export function matchesCatalogUrl(url, catalogUrl) {
  const getPathSegments = (address) => address.split(/[?#]/)[0].replace(/\/+$/, "").split("/").slice(3);
  const [configSegments, catalogSegments] = [getPathSegments(url.href), getPathSegments(catalogUrl)];
  return configSegments.length === catalogSegments.length && catalogSegments.every((segment, index) => segment === configSegments[index] || /\{.+\}/.test(segment));
}
