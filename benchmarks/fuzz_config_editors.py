"""Fuzzes the JSON, TOML and YAML editors through sync: adding, updating and removing entries restores every byte."""

import tempfile
import tomllib
from collections.abc import Callable
from pathlib import Path
from random import Random
from typing import Any

from ruamel.yaml import YAML

from benchmarks.config_texts import COMMENT, generate_text, insert_comment
from benchmarks.fuzzing import FuzzCase, run_fuzzer
from marketplace.client.exceptions import ConfigFileError
from marketplace.client.managed_entries import EntrySource
from marketplace.client.state_directory import StateDirectory
from marketplace.client.sync.entries import DesiredEntries
from marketplace.client.sync.plan import EntryStatus, SyncPlan, SyncTask, apply_plan
from registry.hosts import jsonc
from registry.hosts.base import Host
from registry.hosts.launch_specs import Command
from registry.hosts.loader import find_host

HOST_IDS = ("cursor", "vscode", "codex", "goose", "continue")
_REFERENCE_PARSERS: dict[str, Callable[[str], Any]] = {
    "toml": tomllib.loads,
    # Appending after a block scalar that ends the file necessarily gives the scalar a final line break.
    "yaml": lambda text: YAML(typ="safe", pure=True).load(text.removesuffix("\n") + "\n"),
}


def generate_case(random: Random) -> FuzzCase:
    """One of three syncs is timed. Those before it run here, and those after it run in `verify_result`."""
    host = find_host(random.choice(HOST_IDS))
    label, text = generate_text(random, host)
    original = random.choice([b"", b"", b"\xef\xbb\xbf"]) + text.encode()
    directory = tempfile.TemporaryDirectory()
    path, state_directory = Path(directory.name, "config"), StateDirectory(Path(directory.name, "state"))
    path.write_bytes(original)
    steps = [_generate_entries(random, host), _generate_entries(random, host), DesiredEntries()]
    timed_index, is_commented = random.randrange(len(steps)), label == "valid" and random.random() < 0.5
    outputs: list[tuple[bytes, DesiredEntries]] = []

    def run_sync(desired: DesiredEntries) -> None:
        before = path.read_bytes()
        try:
            plan = apply_plan(SyncPlan(SyncTask(host, path, EntrySource("site", "default"), desired), state_directory))
        except ConfigFileError as error:
            assert path.read_bytes() == before, "A refused edit changed the file."
            assert is_commented or desired.entries or before == original, f"Added entries cannot be removed: {error}"
            assert is_commented or label != "valid", f"A valid file was refused: {error}"
            return
        assert is_commented or EntryStatus.EDITED not in plan.statuses, "An entry that sync wrote was not recognized."
        if is_commented and desired is steps[0]:
            path.write_bytes(insert_comment(random, host, path.read_bytes()))
        elif label == "valid" and not is_commented:
            outputs.append((path.read_bytes(), desired))

    def verify_result(_: None) -> None:
        with directory:
            for desired in steps[timed_index + 1 :]:
                run_sync(desired)
            for content, desired in outputs:
                _compare_with_reference(host, original, content, desired)
            (_check_comments if is_commented else _check_restored)(host, original, path.read_bytes())

    for desired in steps[:timed_index]:
        run_sync(desired)
    return FuzzCase(f"{host.id}, {label}", len(original), lambda: run_sync(steps[timed_index]), verify_result)


def _generate_entries(random: Random, host: Host) -> DesiredEntries:
    keys = random.sample(["one", "two-2", "3", "no"], random.randint(1, 3))
    arguments = ["-y", "a b", '"', "\\", "#", "//", "},", "中文😀", "'", ": ", "\x85\u2028", ""]
    entries = {
        key: host.build_entry(key, Command("npx", tuple(random.sample(arguments, 3)), {"K": "v"})) for key in keys
    }
    return DesiredEntries(entries, dict.fromkeys(keys, "com.example/demo"))


def _compare_with_reference(host: Host, original: bytes, edited: bytes, desired: DesiredEntries) -> None:
    """Check with an independent parser that the file gained the desired entries and nothing else changed."""
    before, after = (_parse_config(host, content) for content in (original, edited))
    before[host.key_path[0]] |= {key: entry.fields for key, entry in desired.entries.items()}
    assert after == before, f"{edited!r} differs from {original!r} in more than its entries."


def _parse_config(host: Host, content: bytes) -> dict[str, Any]:
    data = _REFERENCE_PARSERS.get(host.format, jsonc.parse_jsonc)(content.decode("utf-8-sig")) or {}
    section = data.get(host.key_path[0]) or {}
    return data | {host.key_path[0]: {item["name"]: item for item in section} if host.name_field else dict(section)}


def _check_restored(host: Host, original: bytes, restored: bytes) -> None:
    """A file with no content keeps an empty section, after its comments."""
    if restored != original:
        text = original.decode("utf-8-sig")
        is_empty = not (jsonc.mask_comments(text) if "json" in host.format else text).strip()
        assert is_empty and restored.startswith(original), f"{original[:400]!r} became {restored[:400]!r}"


def _check_comments(host: Host, original: bytes, restored: bytes) -> None:
    """The user's comments remain, whether they were written before or after the first sync."""
    for word in (b"why", b"note", b"none", b"it's"):
        assert restored.count(word) == original.count(word), f"{original!r} became {restored!r}"
    assert COMMENT in restored, f"{restored!r} lost the comment that was added to {original!r}."


if __name__ == "__main__":
    run_fuzzer(generate_case, __doc__)
