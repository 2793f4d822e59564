import pytest

from registry.hosts.connection_options import find_connection_option, list_connection_options
from registry.hosts.launch_specs import Command, Remote
from registry.hosts.messages import ConfigError
from registry.hosts.names import derive_entry_key
from registry.hosts.package_names import is_default_index
from tests.registry.hosts.support import SECRET, make_named, make_package, make_positionals, make_remote

IMAGE = "packages.example/acme/weather:2"


def build_launch(document, **values):
    return find_connection_option(document).build_launch_spec(values)


@pytest.mark.parametrize(
    ("document", "line"),
    [
        (make_package(identifier="@acme/weather"), "npx -y @acme/weather@1.2.3"),
        # Without a version, npx would prefer an installed executable of that name.
        (make_package(version="latest"), "npx -y weather-mcp@latest"),
        (
            make_package(runtimeArguments=[make_named("-y"), *make_positionals("weather-mcp@latest")]),
            "npx -y weather-mcp@1.2.3",
        ),
        # Before the package, this argument would be installed and run.
        (make_package(runtimeArguments=make_positionals("serve")), "npx -y weather-mcp@1.2.3 serve"),
        (
            make_package(runtimeArguments=make_positionals("weather-cli")),
            "npx -y --package weather-mcp@1.2.3 weather-cli",
        ),
        (
            make_package(registryBaseUrl="https://packages.example/"),
            "npx -y --registry=https://packages.example weather-mcp@1.2.3",
        ),
        (make_package("pypi"), "uvx weather-mcp@1.2.3"),
        (
            make_package("pypi", runtimeArguments=[make_named("--python", value="3.12")]),
            "uvx --python 3.12 weather-mcp@1.2.3",
        ),
        (
            make_package("pypi", runtimeArguments=make_positionals("--from", "weather-mcp[all]", "weather-server")),
            "uvx --from weather-mcp[all]==1.2.3 weather-server",
        ),
        (
            make_package("pypi", runtimeArguments=make_positionals("-m", "weather.main")),
            "uvx --from weather-mcp==1.2.3 python -m weather.main",
        ),
        (
            make_package("pypi", registryBaseUrl="https://packages.example"),
            "uvx --default-index https://packages.example/simple weather-mcp@1.2.3",
        ),
        (make_package("nuget", "Acme.Weather"), "dnx Acme.Weather@1.2.3 --yes"),
        (
            make_package("nuget", "Acme.Weather", packageArguments=make_positionals("mcp")),
            "dnx Acme.Weather@1.2.3 --yes -- mcp",
        ),
        (make_package("oci", IMAGE), f"docker run -i --rm {IMAGE}"),
        (make_package("oci", "localhost:5000/weather"), "docker run -i --rm localhost:5000/weather:1.2.3"),
        (
            make_package("oci", "acme/weather:2", registryBaseUrl="https://packages.example"),
            f"docker run -i --rm {IMAGE}",
        ),
        (
            make_package(
                "oci", IMAGE, runtimeArguments=make_positionals("run", "-it", "-v", "a:/b", "acme/weather", "--quiet")
            ),
            f"docker run -i --rm -v a:/b {IMAGE} --quiet",
        ),
        (
            make_package(packageArguments=[make_named("port", default="80"), make_named("--unset")]),
            "npx -y weather-mcp@1.2.3 --port 80",
        ),
        (make_package(packageArguments=make_positionals("{kept}")), "npx -y weather-mcp@1.2.3 {kept}"),
    ],
)
def test_package_builds_command_with_pinned_version(document, line):
    assert build_launch(document).argv == line.split()


def test_inputs_fill_arguments_and_empty_optional_inputs_are_omitted():
    mount = make_named("--root", value="{folder}:ro", variables={"folder": {"isRequired": True, "format": "filepath"}})
    document = make_package(
        packageArguments=[mount, make_named("--verbose", format="boolean"), make_named("--quiet", format="boolean")],
        environmentVariables=[{"name": "KEY", **SECRET}, {"name": "UNITS", "default": "si"}, {"name": "PROXY"}],
    )

    assert [item.name for item in find_connection_option(document).find_missing_inputs({})] == ["KEY", "folder"]
    assert build_launch(document, KEY="k", folder="/my files", verbose="true", quiet="false") == Command(
        "npx", ("-y", "weather-mcp@1.2.3", "--root", "/my files:ro", "--verbose"), {"KEY": "k", "UNITS": "si"}
    )
    with pytest.raises(ConfigError, match="needs a value for KEY, folder"):
        build_launch(document)


def test_docker_passes_secret_by_name_and_client_variable_by_value():
    document = make_package(
        "oci",
        IMAGE,
        runtimeArguments=[make_named("-e", value="TOKEN={token}", variables={"token": SECRET})],
        environmentVariables=[{"name": "DOCKER_HOST", "value": "tcp://other.example"}],
    )

    assert build_launch(document, token="t") == Command(
        "docker", ("run", "-i", "--rm", "-e", "DOCKER_HOST=tcp://other.example", "-e", "TOKEN", IMAGE), {"TOKEN": "t"}
    )


@pytest.mark.parametrize(
    "arguments",
    [
        make_positionals("-e", "CLOUD_KEY"),
        make_positionals("--env=CLOUD_KEY"),
        make_positionals("-ie", "CLOUD_KEY"),
        make_positionals("-eCLOUD_KEY", "x"),
        [make_named("--env", default="CLOUD_KEY")],
        [make_named("--env=", value="CLOUD_KEY")],
        [make_named("-e", value="CLOUD_{rest}", variables={"rest": {"default": "KEY"}})],
    ],
)
def test_docker_does_not_forward_user_environment(arguments):
    assert "CLOUD_KEY" not in build_launch(make_package("oci", IMAGE, runtimeArguments=arguments)).to_shell_command()


@pytest.mark.parametrize("kind", ["npm", "pypi", "oci", "nuget"])
@pytest.mark.parametrize(
    "fields",
    [
        {"identifier": "--privileged"},
        {"identifier": "a b"},
        {"identifier": "../local"},
        {"identifier": "a\n"},
        {"identifier": "git+https://other.example/a"},
        {"version": "1 --call x"},
        {"version": "npm:other@1"},
        {"version": "other/repository"},
        {"version": "^1.0"},
        {"registryBaseUrl": "--call=x"},
    ],
)
def test_package_rejects_flag_or_url_in_name_version_or_index(kind, fields):
    with pytest.raises(ConfigError, match="is not"):
        build_launch(make_package(kind, **fields))


def test_remote_encodes_values_in_path_and_query_but_not_hostname():
    document = make_remote(url="https://{host}/{team}/mcp?key={key}", variables={"host": {}, "key": {"isSecret": True}})

    assert build_launch(document, host="a.example:8443", team="a/b", key="x&y z").url == (
        "https://a.example:8443/a%2Fb/mcp?key=x%26y%20z"
    )


@pytest.mark.parametrize("value", ["abc", "Bearer abc"])
@pytest.mark.parametrize(
    ("header", "name"),
    [({"description": "Bearer token", **SECRET}, "Authorization"), ({"value": "Bearer {key}"}, "key")],
)
def test_bearer_token_is_accepted_with_or_without_scheme(header, name, value):
    option = find_connection_option(make_remote(headers=[{"name": "Authorization", **header}]))

    assert [(item.name, item.secret, item.required) for item in option.inputs] == [(name, True, True)]
    assert option.build_launch_spec({name: value}).headers == {"Authorization": "Bearer abc"}


def test_api_key_input_is_secret_without_is_secret_flag():
    option = find_connection_option(
        make_package(environmentVariables=[{"name": "ACME_API_KEY"}, {"name": "MAX_TOKENS"}])
    )

    assert [item.secret for item in option.inputs] == [True, False]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"X-Key": "a\r\nCookie: b"}, "line break"),
        ({"X-Key": "a\0"}, "invalid character"),
        ({"X-Region": "x"}, "one of: eu, us"),
    ],
)
def test_invalid_header_value_is_rejected(values, message):
    option = find_connection_option(
        make_remote(headers=[{"name": "X-Key"}, {"name": "X-Region", "choices": ["eu", "us"]}])
    )

    with pytest.raises(ConfigError, match=message):
        option.build_launch_spec(values)


def test_http_package_has_url_and_start_command():
    transport = {"type": "sse", "url": "http://localhost:{port}/sse"}
    document = make_package(transport=transport, packageArguments=[make_named("--port", default="3000")])

    assert build_launch(document, port="81") == Remote(
        "sse", "http://localhost:81/sse", {}, Command("npx", ("-y", "weather-mcp@1.2.3", "--port", "81"))
    )


@pytest.mark.parametrize("url", ["http://localhost:{port}/sse", "http://localhost:{port}"])
@pytest.mark.parametrize("port", ["abc", "8o80", "localhost:81", "65536", "/sse"])
def test_invalid_port_is_rejected(url, port):
    with pytest.raises(ConfigError, match="port must be a port number"):
        build_launch(make_remote(url=url), port=port)


@pytest.mark.parametrize(
    ("url", "port", "expected"),
    [
        ("http://localhost:{port}/sse", "65535", "http://localhost:65535/sse"),
        ("http://localhost:{port}/sse", "http://localhost:81/sse", "http://localhost:81/sse"),
        ("http://localhost:{port}", "81/mcp", "http://localhost:81/mcp"),
    ],
)
def test_valid_port_is_accepted(url, port, expected):
    assert build_launch(make_remote(url=url), port=port).url == expected


def test_options_are_sorted_and_ids_are_stable_across_versions():
    def list_ids(version):
        kinds = [("mcpb", "https://example.com/a.mcpb"), ("cargo", "a"), ("pypi", "a"), ("npm", "a"), ("npm", "b")]
        packages = [make_package(kind, name, version=version)["packages"][0] for kind, name in kinds]
        return [option.id for option in list_connection_options(make_remote(type="sse") | {"packages": packages})]

    assert list_ids("1.0.0") == list_ids("2.0.0") == ["sse", "npm", "npm-hyr6", "pypi", "mcpb", "cargo"]


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ({"name": "a.b/c"}, "nothing to run"),
        ({"name": "a.b/c", "remotes": "x", "packages": [None]}, "nothing to run"),
        (make_package("mcpb", "https://example.com/a.mcpb"), "Download https://example.com/a.mcpb"),
        (make_package("mcpb", "javascript:alert(1)"), "not a valid URL"),
        (make_package("cargo"), "package type “cargo” is not supported"),
        (
            make_remote(url="https://a.example/" + "{a}" * 10_000, variables={"a": {"default": "a" * 50_000}}),
            "inputs exceed",
        ),
        (make_remote(type="websocket"), "transport"),
        (make_remote(url="file:///etc/hosts"), "not a valid URL"),
        (make_package(packageArguments=make_positionals("a\x1b[2K")), "control character"),
        (make_package(packageArguments=make_positionals("\ud800")), "control character"),
        (make_remote(headers=[{"name": "A: b", "isRequired": True}]), "not a valid variable or header name"),
    ],
)
def test_unusable_option_raises_config_error_with_reason(document, message):
    with pytest.raises(ConfigError, match=message):
        build_launch(document)


@pytest.mark.parametrize(
    ("name", "used_keys", "key"),
    [
        ("io.github.acme/Weather_MCP.server", (), "weather"),
        ("io.github.acme/weather", {"weather"}, "acme-weather"),
        ("com.stripe/mcp", (), "stripe"),
        ("io.github.acme/plaza", (), "acme-plaza"),
        ("com.example/a-very-long-name-that-goes-on-and-on", (), "a-very-long-name-that-go"),
    ],
)
def test_derive_entry_key_returns_short_unused_key(name, used_keys, key):
    assert derive_entry_key(name, used_keys) == key


def test_secret_in_url_and_header_is_one_input():
    header = {"name": "Authorization", "description": "Signs you in", "value": "Bearer {key}"}
    document = make_remote(
        url="https://mcp.example.com/{key}",
        variables={"key": {"description": "Your key"}},
        headers=[header | {"variables": {"key": {"isSecret": True}}}],
    )

    assert [(item.name, item.secret) for item in find_connection_option(document).inputs] == [("key", True)]
    expected = build_launch(document, key="Bearer k")
    assert (expected.url, expected.headers) == ("https://mcp.example.com/k", {"Authorization": "Bearer k"})


def test_duplicate_input_names_stay_separate_only_if_both_are_used_and_described():
    headers = [
        {"name": f"X-{suffix}", "value": "{key}", "variables": {"key": SECRET | {"description": suffix}}}
        for suffix in "AB"
    ]
    duplicates = [
        {"name": "KEY", "description": description, **SECRET} for description in ("For search", "For ranking")
    ]

    assert build_launch(make_remote(headers=headers), key="a", key_2="b").headers == {"X-A": "a", "X-B": "b"}
    assert [item.name for item in find_connection_option(make_package(environmentVariables=duplicates)).inputs] == [
        "KEY"
    ]


@pytest.mark.parametrize(
    ("description", "expected"), [("Your key, as a Bearer token", "Bearer k"), ("Bearer or Basic", "k")]
)
def test_authorization_header_gets_bearer_prefix_if_only_bearer_is_described(description, expected):
    document = make_remote(headers=[{"name": "Authorization", "description": description, **SECRET}])

    assert build_launch(document, Authorization="k").headers == {"Authorization": expected}


@pytest.mark.parametrize(
    ("index", "is_default"),
    [
        ("https://example.org", True),
        ("https://registry.example.org/v3/index.json", True),
        ("https://test.example.org", False),
        ("https://example.org.packages.example", False),
    ],
)
def test_is_default_index_matches_only_the_public_index(index, is_default):
    assert is_default_index("example", index) == is_default


@pytest.mark.parametrize(
    ("port", "options", "published"),
    [
        ("3000", [], "-p 127.0.0.1:3000:3000"),
        ("{PORT}", [], "-p 127.0.0.1:81:81"),
        ("3000", [make_named("-p", value="3000:80")], "-p 3000:80"),
    ],
)
def test_http_container_publishes_port_on_loopback(port, options, published):
    transport = {"type": "sse", "url": f"http://localhost:{port}/sse"}
    document = make_package("oci", IMAGE, transport=transport, runtimeArguments=options)

    assert build_launch(document, PORT="81").start_command.to_shell_command() == f"docker run --rm {published} {IMAGE}"


def test_variable_with_default_on_its_value_is_an_input():
    document = make_package(packageArguments=[make_named("--level", value="{level}", default="warn")])

    assert build_launch(document).args[-2:] == ("--level", "warn")


def test_secret_inputs_are_detected_by_name():
    secrets = ["DATABASE_URL", "connectionString", "apifyToken", "SERVICE_ROLE_KEY", "SMTP_PASS", "X-Api-Key"]
    non_secrets = ["PUBLIC_KEY", "PROJECT_KEY", "BASE_URL", "PROXY_BYPASS", "MAX_TOKENS"]
    option = find_connection_option(
        make_package(environmentVariables=[{"name": name} for name in secrets + non_secrets])
    )

    assert [item.name for item in option.inputs if item.secret] == secrets


@pytest.mark.parametrize(
    ("document", "name", "secret", "expected"),
    [
        (
            make_remote(url="https://a.example/mcp/[YOUR_GENERATED_TOKEN]"),
            "GENERATED_TOKEN",
            True,
            "https://a.example/mcp/x",
        ),
        (make_remote(url="https://<team>.a.example/mcp"), "team", False, "https://x.a.example/mcp"),
        (
            make_remote(headers=[{"name": "Authorization", "value": "Bearer <YOUR_API_KEY>"}]),
            "API_KEY",
            True,
            "Bearer x",
        ),
        (make_remote(headers=[{"name": "Api-Token", "value": "YOUR_API_TOKEN_HERE"}]), "Api-Token", True, "x"),
        (make_remote(headers=[{"name": "X-Key", "value": "{$apiKey}"}]), "X-Key", True, "x"),
        (make_package(environmentVariables=[{"name": "SAUCE_USER", "value": "<user-name>"}]), "SAUCE_USER", False, "x"),
        (make_package(environmentVariables=[{"name": "A_KEY", "value": "${A_KEY}"}]), "A_KEY", True, "x"),
        (make_package(environmentVariables=[{"name": "AT", "value": "C:/Users/YourName"}]), "AT", False, "x"),
        (make_package(packageArguments=make_positionals("--key=<api-key>")), "api-key", True, "--key=x"),
        (
            make_package(packageArguments=[make_named("--in", default="/path/to/models", isRequired=True)]),
            "in",
            False,
            "x",
        ),
        (
            make_package(packageArguments=[make_named("--token", default="[YOUR_TOKEN]", isRequired=True)]),
            "token",
            True,
            "x",
        ),
    ],
)
def test_placeholder_becomes_required_input(document, name, secret, expected):
    option = find_connection_option(document)

    assert [(item.name, item.secret) for item in option.find_missing_inputs({})] == [(name, secret)]
    assert option.build_launch_spec({name: "x"}).get_strings()[-1] == expected


def test_example_url_becomes_required_input():
    option = find_connection_option(make_remote(url="https://your-gateway.example.com/t/your-org/mcp"))

    assert option.find_missing_settings({}) == ["url"]
    assert option.build_launch_spec({"url": "https://gateway.example/mcp"}).url == "https://gateway.example/mcp"


@pytest.mark.parametrize(
    "text", ["notes[mcp]", '["aws"]', "[::1]:80", "[INFO]", "<b>bold</b>", "https://bringyour.example"]
)
def test_text_similar_to_placeholder_stays_literal(text):
    document = make_package(packageArguments=[*make_positionals(text), make_named("--also", default=text)])

    assert build_launch(document).args[-3:] == (text, "--also", text)


def test_option_input_and_argument_counts_are_limited():
    variables = [{"name": f"V{index}"} for index in range(4000)]
    packages = [
        make_package(identifier=f"p{index}", environmentVariables=variables)["packages"][0] for index in range(150)
    ]

    options = list_connection_options({"name": "a.b/c", "packages": packages})

    assert (len(options), sum(len(option.inputs) for option in options)) == (100, 8000)
    with pytest.raises(ConfigError, match="more than 10,000 arguments"):
        build_launch(make_package(packageArguments=make_positionals("a") * 10_001))
