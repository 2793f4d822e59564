import pytest

from registry.hosts.connection_options import find_connection_option
from registry.hosts.exports import ServerSelection, build_server_entry
from registry.hosts.messages import ConfigError
from tests.registry.hosts.support import HOSTS, make_package

MEMORY = "@modelcontextprotocol/server-memory"
VALUES = {"persistent_data_directory": "/data/memory"}


@pytest.mark.parametrize("variables", [[], [{"name": "MEMORY_FILE_PATH"}]])
def test_memory_server_stores_its_file_in_the_data_directory(variables):
    option = find_connection_option(make_package(identifier=MEMORY, environmentVariables=variables))

    assert option.build_launch_spec(VALUES).env == {"MEMORY_FILE_PATH": "/data/memory/memory.jsonl"}
    assert option.find_missing_inputs({}) == []
    with pytest.raises(ConfigError, match="persistent_data_directory"):
        option.build_launch_spec({})


def test_explicit_file_path_overrides_the_data_directory():
    option = find_connection_option(
        make_package(identifier=MEMORY, environmentVariables=[{"name": "MEMORY_FILE_PATH"}])
    )

    assert option.build_launch_spec(VALUES | {"MEMORY_FILE_PATH": "/notes.jsonl"}).env == {
        "MEMORY_FILE_PATH": "/notes.jsonl"
    }


def test_record_requests_the_data_directory_by_variable_name():
    variables = {"persistent_data_directory": {"format": "filepath", "isRequired": True}}
    database = {"name": "DB", "value": "{persistent_data_directory}/notes.db", "variables": variables}
    option = find_connection_option(make_package(environmentVariables=[database]))

    assert [item.is_data_directory for item in option.inputs] == [True]
    assert option.build_launch_spec(VALUES).env == {"DB": "/data/memory/notes.db"}


@pytest.mark.parametrize("host", HOSTS, ids=lambda host: host.id)
def test_exported_config_has_placeholder_for_data_directory(host):
    entry = build_server_entry(host, ServerSelection(make_package(identifier=MEMORY)))

    assert "<persistent_data_directory>/memory.jsonl" in host.render_config([entry])
    assert [item.name for item in entry.missing_inputs] == ["persistent_data_directory"]
    assert "absolute path of an existing directory" in str(entry.notes[0])


@pytest.mark.parametrize("name", ["persistent_data_directory", "MEMORY_FILE_PATH"])
@pytest.mark.parametrize("path", [".", "notes", "~/notes"])
def test_relative_data_path_is_rejected(name, path):
    option = find_connection_option(
        make_package(identifier=MEMORY, environmentVariables=[{"name": "MEMORY_FILE_PATH"}])
    )

    assert option.build_launch_spec(VALUES | {name: r"C:\notes"})
    with pytest.raises(ConfigError, match=f"{name} must be an absolute path"):
        option.build_launch_spec(VALUES | {name: path})
