// Finds the package in a command line. Any other word may be a secret, so a word counts as the package only if every
// option before it is known to take a value or not to. Otherwise the candidates are returned for the user to choose from.

const toSet = (text) => new Set(text.split(/\s+/));
const NPM = {
  type: "npm",
  pattern: /^((?:@[\w.-]+\/)?\w[\w.-]*)(?:@[\w.^~*<>=+-]+)?$/,
  packageOptions: toSet("-p --package"),
  valueOptions: toSet(`-c --call --registry --node-options --cache --loglevel --userconfig --prefix --proxy --https-proxy
    --cafile --tag --otp --token`),
  switches: toSet(`-y --yes --no -q --quiet -s --silent --verbose --prefer-online --prefer-offline --offline -f --force
    --ignore-scripts --legacy-peer-deps --no-install --no-audit --no-fund --no-progress --no-update-notifier --bun`),
};
const PYPI = {
  type: "pypi",
  pattern: /^(\w[\w.-]*)(?:\[[\w,-]+\])?(?:[@=<>~!][\w.=<>,*+-]+)?$/,
  packageOptions: toSet("--from --spec"),
  valueOptions: toSet(`-w --with --with-editable --with-requirements -p --python --env-file --index --default-index -i
    --index-url --extra-index-url -f --find-links --prerelease --exclude-newer --refresh-package --cache-dir --directory
    --project --config-file --pip-args`),
  switches: toSet(`-q --quiet -v --verbose -U --upgrade --isolated --refresh --reinstall --offline -n --no-cache --no-config
    --no-progress --no-env-file --no-build --no-binary --native-tls --system-certs --compile-bytecode --managed-python
    --no-managed-python --no-python-downloads`),
};
const OCI = {
  type: "oci",
  pattern: /^(\w[\w.-]*(?::\d+(?=\/))?(?:\/[\w.-]+)*)(?::[\w.-]+)?(?:@sha256:\w+)?$/,
  packageOptions: new Set(),
  valueOptions: toSet(`-e --env --env-file -v --volume --mount --tmpfs -p --publish -w --workdir -u --user --name -l --label
    --net --network --add-host --dns -h --hostname --entrypoint --platform --pull --restart -m --memory --cpus --shm-size
    --gpus --device --cap-add --cap-drop --security-opt --group-add --userns --ipc --log-driver --log-opt -a --attach
    --context -H --host --config --log-level`),
  switches: toSet(`-i --interactive -t --tty -d --detach --rm --init --read-only --privileged -P --publish-all -q --quiet
    --no-healthcheck --sig-proxy --oom-kill-disable`),
};
const NUGET = {
  type: "nuget",
  pattern: /^(\w[\w.-]*)(?:@[\w.+-]+)?$/,
  packageOptions: new Set(),
  valueOptions: toSet("--source --add-source --configfile -v --verbosity --version"),
  switches: toSet("-y --yes --prerelease --allow-roll-forward --ignore-failed-sources --interactive --no-http-cache"),
};
// Each program, with the subcommand that runs a package.
const RUNNERS = [
  [NPM, ["npx", "bunx", "pnpx", "pnpm dlx", "yarn dlx", "npm exec", "bun x"]],
  [PYPI, ["uvx", "pipx run", "uv tool run"]],
  [OCI, ["docker run", "podman run", "docker container run", "podman container run"]],
  [NUGET, ["dnx", "dotnet dnx", "dotnet tool exec"]],
].flatMap(([syntax, commands]) => commands.map((command) => ({ syntax, command: command.split(" ") })));

const SHELLS = toSet("sh bash zsh cmd powershell pwsh");
const WRAPPERS = toSet("env sudo exec wsl");
const BRIDGES = toSet("npm:mcp-remote npm:supergateway pypi:mcp-proxy");
const BRIDGE_OPTIONS_BEFORE_URL = toSet("--sse --streamableHttp --allow-http --debug --silent --");
const BRIDGE_OPTIONS_WITH_TWO_VALUES = toSet("-H --headers -e --env");
const MAX_LINE_LENGTH = 100_000;

const getProgramName = (word = "") => word.split(/[\\/]/).at(-1).toLowerCase().replace(/\.(cmd|exe)$/, "");

/** Split `line` as a shell would. Stop at an operator, a substitution or an open quote: later positions are unknown. */
export function splitCommandLine(line) {
  // A backslash is an escape only before a space or a quote, since Windows paths contain it.
  const wordPattern = /\s*((?:\\[\s"']|"(?:\\.|[^"\\])*"|'[^']*'|\$\{[^{}]*\}|[^\s"'`;&|<>()])+)/gsy;
  const quotedPattern = /\\([\s"'])|"((?:\\.|[^"\\])*)"|'([^']*)'/gs;
  const matches = line.slice(0, MAX_LINE_LENGTH).replaceAll("\\\n", "").matchAll(wordPattern);
  return [...matches].map(([, word]) => word.replace(quotedPattern, (match, ...groups) => groups[0] ?? groups[1] ?? groups[2]));
}

function skipWrappers(words) {
  let index = 0;
  while (/^\w+=/.test(words[index]) || WRAPPERS.has(getProgramName(words[index]))) index += 1;
  if (!SHELLS.has(getProgramName(words[index])) || !/^([-/]l?c|-command)$/i.test(words[index + 1])) return words.slice(index);
  const command = words.slice(index + 2);
  return skipWrappers(command.length === 1 ? splitCommandLine(command[0]) : command);
}

/** Return the option in `word` as {flag, value}: the last one of a cluster such as `-it` or `-ieNAME`. */
function parseOption(word, syntax) {
  const [, flag, value] = word.match(/^([^=]*)(?:=(.*))?$/s);
  if (flag.startsWith("--") || syntax === NPM) return { flag, value };
  let index = 1;
  while (index < word.length - 1 && syntax.switches.has(`-${word[index]}`)) index += 1;
  const last = `-${word[index]}`;
  return syntax.valueOptions.has(last) || index === word.length - 1 ? { flag: last, value: word.slice(index + 1) || undefined } : { flag, value };
}

/** Return the words that may be the package, and whether the first is certain to be it. */
function findPackageWords(words, { syntax, command }) {
  const subcommands = command.slice(1);
  const candidates = [];
  for (let index = 1; index < words.length; index += 1) {
    const word = words[index];
    const finish = (text, next) => ({ candidates: [...candidates, text ?? ""], isCertain: !candidates.length, rest: words.slice(next) });
    if (!word.startsWith("-")) {
      if (!subcommands.length) return finish(word, index + 1);
      if (word !== subcommands.shift()) return undefined;
      continue;
    }
    if (word === "--") return subcommands.length ? undefined : finish(words[index + 1], index + 2);
    const { flag, value } = parseOption(word, syntax);
    if (syntax.packageOptions.has(flag) && !subcommands.length) {
      const next = value === undefined ? index + 2 : index + 1;
      return finish(value ?? words[index + 1], next + 1); // The executable's name follows.
    }
    if (value !== undefined || syntax.switches.has(flag)) continue;
    if (syntax.valueOptions.has(flag)) index += 1;
    else if (words[index + 1]?.startsWith("-") === false && !subcommands.length) candidates.push(words[(index += 1)]);
  }
  return { candidates, isCertain: false };
}

function findBridgeUrl(words) {
  for (let index = 0; index < words.length; index += 1) {
    const word = words[index];
    if (!word.startsWith("-")) return word;
    if (BRIDGE_OPTIONS_WITH_TWO_VALUES.has(word)) index += 2;
    else if (!BRIDGE_OPTIONS_BEFORE_URL.has(word) && !word.includes("=") && !words[index + 1]?.startsWith("-")) index += 1;
  }
  return undefined;
}

/** Return {package}, {url} for a bridge to a remote server, {possiblePackages} if it is ambiguous, or undefined. */
export function identifyCommand(commandWords) {
  const words = skipWrappers(commandWords);
  for (const runner of RUNNERS.filter(({ command }) => command[0] === getProgramName(words[0]))) {
    const result = findPackageWords(words, runner);
    if (!result) continue;
    const names = result.candidates.map((word) => word.match(runner.syntax.pattern)?.[1]).filter(Boolean);
    const packages = [...new Set(names)].map((name) => `${runner.syntax.type}:${name}`);
    if (!result.isCertain) return { possiblePackages: packages };
    return BRIDGES.has(packages[0]) ? { url: findBridgeUrl(result.rest) } : { package: packages[0] };
  }
  return undefined;
}
