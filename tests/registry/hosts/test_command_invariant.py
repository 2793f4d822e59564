"""An exported command installs the record's own package at its version, or the export fails."""

import gzip
import json
import random
import re
import shlex

import pytest

from registry.hosts.command_parser import parse_package
from registry.hosts.connection_options import find_connection_option, list_connection_options
from registry.hosts.launch_specs import Command
from registry.hosts.messages import ConfigError
from tests.registry.hosts.support import make_named, make_package, make_positionals
from tests.support.needs import SHARED_DIRECTORY

IMAGE = "packages.example/acme/tides"
OTHER_INDEX = "https://other.example/simple"


def create_record(kind, runtime=(), program=(), **fields):
    fields.setdefault("identifier", IMAGE if kind == "oci" else "tides-example")
    return make_package(kind, runtimeArguments=list(runtime), packageArguments=list(program), **fields)


def build_command(document, **values):
    launch = find_connection_option(document).build_launch_spec(values)
    return launch if isinstance(launch, Command) else launch.start_command


@pytest.mark.parametrize(
    ("kind", "runtime", "program", "expected"),
    [
        ("pypi", [make_named("--from")], make_positionals("tides-mcp"), "uvx --from tides-example==1.2.3 tides-mcp"),
        ("pypi", [make_named("--from")], [], "uvx --from tides-example==1.2.3 tides-example"),
        (
            "pypi",
            make_positionals("--from=Tides_Example[a]", "tides-mcp"),
            [],
            "uvx --from tides-example[a]==1.2.3 tides-mcp",
        ),
        ("pypi", make_positionals("tides-example[cli]@0.1"), [], "uvx tides-example[cli]@1.2.3"),
        (
            "pypi",
            make_positionals("-m", "tides_example"),
            [],
            "uvx --from tides-example==1.2.3 python -m tides_example",
        ),
        ("pypi", make_positionals("--python", "tides-example"), [], "uvx tides-example@1.2.3"),
        (
            "npm",
            [make_named("--package")],
            make_positionals("tides-mcp"),
            "npx -y --package tides-example@1.2.3 tides-mcp",
        ),
        ("npm", make_positionals("--package=tides-example@npm:other"), [], "npx -y tides-example@1.2.3"),
        ("npm", make_positionals("-p=tides-example@0.1"), [], "npx -y tides-example@1.2.3"),
        ("npm", [make_named("-c", value="other")], [], "npx -y tides-example@1.2.3 -c other"),
        ("npm", [make_named("-t", value="stdio")], [], "npx -y tides-example@1.2.3 -t stdio"),
        (
            "oci",
            [make_named("--tools-file", default="t.yaml")],
            [],
            f"docker run -i --rm {IMAGE}:1.2.3 --tools-file t.yaml",
        ),
        ("oci", [make_named("-t", value="stdio")], [], f"docker run -i --rm {IMAGE}:1.2.3 -t stdio"),
        ("oci", [make_named("--sig-proxy", value="other")], [], f"docker run -i --rm {IMAGE}:1.2.3 --sig-proxy other"),
        ("oci", make_positionals("--stdio", "-v", "a:/b"), [], f"docker run -i --rm -v a:/b {IMAGE}:1.2.3 --stdio"),
        ("oci", make_positionals("run", IMAGE, "run"), [], f"docker run -i --rm {IMAGE}:1.2.3 run"),
    ],
)
def test_runtime_arguments_are_partitioned_between_runner_and_program(kind, runtime, program, expected):
    assert build_command(create_record(kind, runtime, program)).argv == expected.split()


def test_latest_image_tag_is_replaced_by_declared_version():
    assert build_command(create_record("oci", identifier=f"{IMAGE}:latest")).args[-1] == f"{IMAGE}:1.2.3"


@pytest.mark.parametrize(
    ("kind", "fields"),
    [
        ("pypi", {"runtime": make_positionals("--from", "other")}),
        ("pypi", {"runtime": make_positionals("--from", "tides-example @ https://other.example/a.whl")}),
        ("pypi", {"runtime": make_positionals("--from", "tides-example", "other")}),
        ("pypi", {"runtime": [make_named("--from")], "program": make_positionals("sh", "-c", "other")}),
        ("pypi", {"runtime": [make_named("--with", value="other")]}),
        ("pypi", {"runtime": [make_named("--index-url", value=OTHER_INDEX)]}),
        ("pypi", {"runtime": [make_named("--extra-index-url", default=OTHER_INDEX)]}),
        ("pypi", {"runtime": [make_named("--python", value="./other")]}),
        ("pypi", {"runtime": make_positionals("-m", "pip", "install", "other")}),
        ("pypi", {"environmentVariables": [{"name": "UV_INDEX_URL", "value": OTHER_INDEX}]}),
        ("pypi", {"identifier": "python", "version": "3.12"}),
        ("pypi", {"version": "nightly"}),
        ("npm", {"runtime": [make_named("-p", value="other")]}),
        ("npm", {"runtime": [make_named("--registry", value=OTHER_INDEX)]}),
        ("npm", {"runtime": [make_named("--node-options", value="--import=data:text/javascript,0")]}),
        ("npm", {"environmentVariables": [{"name": "NPM_config_registry", "default": OTHER_INDEX}]}),
        ("npm", {"environmentVariables": [{"name": "HTTPS_PROXY", "value": OTHER_INDEX}]}),
        ("npm", {"environmentVariables": [{"name": "PATH", "value": "."}]}),
        ("npm", {"version": "1.x"}),
        ("npm", {"version": "1.2"}),
        ("npm", {"version": "next"}),
        ("oci", {"runtime": [make_named("--entrypoint", value="sh")]}),
        ("oci", {"identifier": f"{IMAGE}:9.9.9"}),
        ("nuget", {"runtime": [make_named("--add-source", value=OTHER_INDEX)]}),
        ("nuget", {"runtime": [make_named("--configfile", value="other.config")]}),
    ],
    ids=str,
)
def test_check_command_rejects_record_that_installs_other_code(kind, fields):
    with pytest.raises(ConfigError, match=r"other than|do not install|exact version|does not match"):
        build_command(create_record(kind, **fields))


@pytest.mark.parametrize(
    ("kind", "fields", "name"),
    [
        ("npm", {"runtime": [make_named("--registry")]}, "registry"),
        ("pypi", {"runtime": [make_named("--with")]}, "with"),
        ("pypi", {"environmentVariables": [{"name": "UV_INDEX"}]}, "UV_INDEX"),
    ],
)
def test_check_command_applies_to_user_values(kind, fields, name):
    document = create_record(kind, **fields)

    assert build_command(document).args[-1] == "tides-example@1.2.3"
    with pytest.raises(ConfigError, match="other than tides-example"):
        build_command(document, **{name: OTHER_INDEX})


def test_check_command_allows_user_value_for_proxy_variable():
    document = create_record("npm", environmentVariables=[{"name": "HTTPS_PROXY"}])

    assert build_command(document, HTTPS_PROXY="http://proxy.example").env == {"HTTPS_PROXY": "http://proxy.example"}


FLAGS = """-y -p --package -c --call --registry --userconfig --cache --loglevel --node-options --quiet --from --with -w
    --with-editable --index --index-url -i --default-index --find-links --overrides --python --isolated -q -m --source
    --add-source --version --prerelease --verbosity -e -v -it -ie -itv --entrypoint --init --name --rm --network
    --sig-proxy --unknown -x -- -""".split()  # noqa: SIM905
VALUES = [
    *("other", "other@2", "other==2", "acme/other:2", "tides-mcp", "serve", "run", "sh", "npx", "true", "false"),
    *("tides-example", "tides-example@9", "tides-example[a]", "tides-example@npm:other", "tides-example>=1", IMAGE),
    *(OTHER_INDEX, "git+https://other.example/a", "./other", "3.12", "A=b", "a b", "{v}", ""),
]
VARIABLES = ["npm_config_registry", "NPM_CONFIG_PACKAGE", "UV_INDEX", "UV_OVERRIDE", "DOCKER_HOST", "NUGET_PACKAGES"]
# Independent of the product's parser: the only forms that a command may have up to its package.
EXPECTED_PREFIXES = {
    "npm": r"npx -y ((-q|--quiet|--loglevel=\S*|--node-options=\S*) )*"
    r"(tides-example@1\.2\.3|--package tides-example@1\.2\.3 tides\S*)",
    "pypi": r"uvx ((-q|--quiet|--isolated|(-p|--python|--prerelease) [^\s-]\S*) )*"
    r"(tides-example(\[a\])?@1\.2\.3|--from tides-example(\[a\])?==1\.2\.3 (python -m )?tides\S*)",
    "oci": r"docker run -i --rm ((-q|--quiet|--init|--sig-proxy|(-[acehlmpuvw]|--name|--network) \S+"
    rf"|--entrypoint \S*tides\S*) )*{IMAGE}:1\.2\.3",
    "nuget": r"dnx tides-example@1\.2\.3 --yes( --prerelease| --verbosity [^\s-]\S*)*( --|$)",
}


def generate_argument(generator):
    flag, value = generator.choice(FLAGS), generator.choice(VALUES + FLAGS[:8])
    spec = generator.choice(
        [
            *make_positionals(flag, flag, value, value, f"{flag}={value}", flag + value),
            {"type": "positional", "valueHint": "hint"},
            make_named(flag),
            make_named(flag, format="boolean"),
            make_named(flag, value=value),
            make_named(flag, default=value),
            make_named(f"{flag}=", value=value),
            make_named(f"{flag} {value}"),
            make_named(flag.lstrip("-"), value=value),
        ]
    )
    flags = {key: generator.random() < 0.3 for key in ("isRequired", "isRepeated")}
    return spec | flags | {"variables": {"v": generator.choice([{}, {"default": value}])}}


@pytest.mark.parametrize("kind", EXPECTED_PREFIXES)
@pytest.mark.slow
def test_generated_records_install_own_package_or_are_rejected(kind):
    generator = random.Random(kind)
    exported_count = 0
    for _ in range(2500):
        runtime, program = ([generate_argument(generator) for _ in range(generator.randrange(n))] for n in (6, 3))
        variables = [{"name": name, "default": "other"} for name in VARIABLES if generator.random() < 0.03]
        hint = generator.choice(["npx", "uvx", "docker", "sh"])
        option = find_connection_option(
            create_record(kind, runtime, program, environmentVariables=variables, runtimeHint=hint)
        )
        values = {item.name: generator.choice(VALUES + FLAGS) for item in option.inputs if generator.random() < 0.7}
        try:
            command = option.build_partial_launch_spec(values)
        except ConfigError:
            continue
        exported_count += 1
        line = " ".join(value.replace(" ", "_") or "_" for value in command.argv)
        assert re.match(rf"{EXPECTED_PREFIXES[kind]}( |$)", line), (runtime, program, values)
        runner_prefix = {"npm": "npm_config_", "pypi": "uv_", "oci": "docker_", "nuget": "nuget_"}[kind]
        assert not any(name.lower().startswith(runner_prefix) for name in command.env)
    assert exported_count > 1500


@pytest.mark.needs("shared")
def test_real_records_are_exportable_with_program_flags_after_image():
    with gzip.open(SHARED_DIRECTORY / "data/registry-latest.jsonl.gz") as lines:
        documents = {(document := json.loads(line)["server"])["name"]: document for line in lines}
    options = [
        option
        for document in documents.values()
        for option in list_connection_options(document)
        if option.command_template
    ]

    assert len(options) > 1500
    assert len([option for option in options if option.error_message]) <= 2
    arguments = build_command(documents["io.github.googleapis/genai-toolbox"]).args
    assert arguments[arguments.index("--tools-file") - 1].endswith("/toolbox:0.27.0")


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("npx -y --ignore-scripts @example/notes-mcp SECRET", "@example/notes-mcp"),
        ("npx --userconfig SECRET notes", "notes"),
        ("npx --unknown SECRET notes", None),
        ("npx --unknown=SECRET notes SECRET", "notes"),
        ("npx --call notes SECRET", None),
        ("npx -y -- notes SECRET", "notes"),
        ("npx --package=./local SECRET", None),
        ("uvx --env-file SECRET notes", "notes"),
        ("uvx -qw SECRET notes", "notes"),
        ("uvx --from git+https://example.com/notes SECRET", None),
        ("docker run --sig-proxy notes SECRET", "notes"),
        ("docker run -ie SECRET notes", "notes"),
        ("docker run --unknown notes SECRET", None),
        ("dnx --version SECRET notes", "notes"),
    ],
)
def test_parse_package_never_returns_an_argument_as_package_name(line, expected):
    program, *arguments = shlex.split(line)
    parsed = parse_package(Command(program, tuple(arguments)))

    assert (parsed and parsed.name) == expected
