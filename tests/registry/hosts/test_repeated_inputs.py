import pytest

from registry.hosts.connection_options import find_connection_option
from registry.hosts.messages import ConfigError
from registry.hosts.secret_detection import can_store_value
from tests.registry.hosts.support import SECRET, make_named, make_package

DIRECTORY = {"type": "positional", "valueHint": "directory", "isRequired": True, "isRepeated": True}
MOUNT = make_named("--mount", value="{source}:{target}", variables={"source": {}, "target": {}}, isRepeated=True)


@pytest.mark.parametrize(
    ("argument", "values", "expected"),
    [
        (DIRECTORY, {"directory": ["a", "b c"]}, ["a", "b c"]),
        (DIRECTORY, {"directory": "a b"}, ["a b"]),
        (make_named("--tag", isRepeated=True), {"tag": ["a", "", "b"]}, ["--tag", "a", "--tag", "b"]),
        (make_named("--tag=", isRepeated=True), {"tag_": ["a", "b"]}, ["--tag=a", "--tag=b"]),
        (make_named("--tag", isRepeated=True), {"tag": []}, []),
        (MOUNT, {"source": ["a", "b"], "target": ["x", "y"]}, ["--mount", "a:x", "--mount", "b:y"]),
        (MOUNT, {"source": ["a", "b"], "target": "x"}, ["--mount", "a:x", "--mount", "b:x"]),
    ],
)
def test_repeated_argument_is_emitted_for_each_value(argument, values, expected):
    assert (
        find_connection_option(make_package(packageArguments=[argument])).build_launch_spec(values).argv[3:] == expected
    )


@pytest.mark.parametrize(
    ("fields", "values", "message"),
    [
        ({"packageArguments": [make_named("--tag")]}, {"tag": ["a", "b"]}, "tag takes one value, but 2 were given"),
        ({"packageArguments": [DIRECTORY | SECRET]}, {"directory": ["a", "b"]}, "takes one value"),
        ({"packageArguments": [DIRECTORY]}, {"directory": [""]}, "needs a value for directory"),
        ({"packageArguments": [DIRECTORY | {"choices": ["a"]}]}, {"directory": ["a", "b"]}, "must be one of"),
        ({"packageArguments": [MOUNT]}, {"source": ["a", "b"], "target": ["x", "y", "z"]}, "same number of values"),
        (
            {"packageArguments": [DIRECTORY], "transport": {"type": "sse", "url": "http://localhost/{directory}"}},
            {"directory": ["a", "b"]},
            "takes one value",
        ),
    ],
)
def test_invalid_value_list_is_rejected(fields, values, message):
    with pytest.raises(ConfigError, match=message):
        find_connection_option(make_package(**fields)).build_launch_spec(values)


def test_value_list_is_private_if_any_item_is():
    (item,) = find_connection_option(make_package(packageArguments=[DIRECTORY])).inputs

    assert can_store_value(item, ["/srv/a", "/srv/b"])
    assert not can_store_value(item, ["/srv/a", "ftp://ada:hunter2@files.example"])
