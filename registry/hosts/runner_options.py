"""The command-line options of each package runner, from `npx-cli.js`, `uvx --help`, `docker run --help` and the
reference of `dotnet tool exec`. Compatible runners (bunx, pipx, podman) share the table of their registry type."""

from typing import NamedTuple

_VALUE_OPTIONS = {
    "npm": """-p --package -c --call --registry --node-options --cache --loglevel --userconfig --globalconfig --prefix
        --shell --script-shell -w --workspace --proxy --https-proxy --cafile --before --tag --omit --include""",
    "pypi": """--from --spec -w --with --with-editable --with-requirements -c --constraints -b --build-constraints
        --overrides --env-file --python-platform --torch-backend --index --default-index -i --index-url
        --extra-index-url -f --find-links --index-strategy --keyring-provider -P --upgrade-package --upgrade-group
        --resolution --prerelease --prerelease-package --fork-strategy --exclude-newer --exclude-newer-package
        --no-sources-package --reinstall-package --link-mode -C --config-setting --config-settings-package
        --no-build-isolation-package --no-build-package --no-binary-package --cache-dir --refresh-package -p --python
        --python-preference --color --tls-ca-store --allow-insecure-host --directory --project --config-file
        --pip-args""",
    "oci": """--add-host --annotation -a --attach --blkio-weight --blkio-weight-device --cap-add --cap-drop
        --cgroup-parent --cgroupns --cidfile --cpu-count --cpu-percent --cpu-period --cpu-quota --cpu-rt-period
        --cpu-rt-runtime -c --cpu-shares --cpus --cpuset-cpus --cpuset-mems --detach-keys --device --device-cgroup-rule
        --device-read-bps --device-read-iops --device-write-bps --device-write-iops --dns --dns-opt --dns-option
        --dns-search --domainname --entrypoint -e --env --env-file --expose --gpus --group-add --health-cmd
        --health-interval --health-retries --health-start-interval --health-start-period --health-timeout -h --hostname
        --io-maxbandwidth --io-maxiops --ip --ip6 --ipc --isolation --kernel-memory -l --label --label-file --link
        --link-local-ip --log-driver --log-opt --mac-address -m --memory --memory-reservation --memory-swap
        --memory-swappiness --mount --name --net --net-alias --network --network-alias --oom-score-adj --pid
        --pids-limit --platform -p --publish --pull --restart --runtime --security-opt --shm-size --stop-signal
        --stop-timeout --storage-opt --sysctl --tmpfs --ulimit -u --user --userns --uts -v --volume --volume-driver
        --volumes-from -w --workdir""",
    "nuget": "--source --add-source --configfile -v --verbosity --version -a --arch --framework",
}
_SWITCHES = {
    "npm": """-y --yes --no -q --quiet -s --silent --verbose --prefer-online --prefer-offline --offline --ignore-scripts
        -f --force --legacy-peer-deps --no-install --no-audit --no-fund --no-progress --no-update-notifier --bun""",
    "pypi": """--isolated --no-env-file --lfs --no-index -U --upgrade --no-sources --reinstall --compile-bytecode
        --no-build-isolation --no-build --no-binary -n --no-cache --refresh --managed-python --no-managed-python
        --no-python-downloads -q --quiet -v --verbose --system-certs --native-tls --offline --no-progress
        --no-config""",
    "oci": """-d --detach --disable-content-trust --init -i --interactive --no-healthcheck --oom-kill-disable
        --privileged -P --publish-all -q --quiet --read-only --rm --sig-proxy -t --tty --use-api-socket""",
    "nuget": """-y --yes --prerelease --allow-roll-forward --disable-parallel --ignore-failed-sources --interactive
        --no-http-cache""",
}
VALUE_OPTIONS = {kind: frozenset(text.split()) for kind, text in _VALUE_OPTIONS.items()}
SWITCHES = {kind: frozenset(text.split()) for kind, text in _SWITCHES.items()}
# With one of these, the first positional argument is an executable and not the package.
PACKAGE_OPTIONS = {"npm": ("-p", "--package"), "pypi": ("--from", "--spec"), "oci": (), "nuget": ()}
INDEX_OPTIONS = {"npm": ("--registry",), "pypi": ("--default-index", "--index-url"), "oci": (), "nuget": ("--source",)}


class Option(NamedTuple):
    flag: str
    value: str | None = None


def split_options(kind: str, argument: str) -> list[Option] | None:
    """Split `--name=value`, `-it` or `-eNAME` into options. Return None if the runner lacks one of them."""
    flag, equals, value = argument.partition("=")
    if flag in VALUE_OPTIONS[kind] or flag in SWITCHES[kind]:
        return [Option(flag, value if equals else None)]
    if kind not in ("oci", "pypi") or not argument.startswith("-"):
        return None
    options: list[Option] = []
    for index, letter in enumerate(argument[1:], 2):
        if f"-{letter}" in VALUE_OPTIONS[kind]:
            return [*options, Option(f"-{letter}", argument[index:].removeprefix("=") if argument[index:] else None)]
        if f"-{letter}" not in SWITCHES[kind]:
            return None
        options.append(Option(f"-{letter}"))
    return options or None
