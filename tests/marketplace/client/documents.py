"""Hypothesis strategies for config files with irregular formatting. The servers are under `key`."""

import json

from hypothesis import strategies as st
from hypothesis.strategies import sampled_from

JSON_VALUES = [
    '"a // b"',
    r'"C:\\xampp\\"',
    '"/* 中文 */"',
    "1.50",
    "null",
    "[1, {}]",
    '{"servers": {"one": 1}}',
    '"},"',
]


def convert_line_endings(draw, text):
    text = text.removesuffix("\n") if draw(st.booleans()) else text
    return text.replace("\n", draw(sampled_from(["\n", "\r\n"])))


def sample_items(draw, others, section):
    items = draw(st.lists(sampled_from(others), max_size=4, unique=True))
    if section is not None:
        items.insert(draw(st.integers(0, len(items))), section)
    return items


@st.composite
def generate_json_text(draw, has_comments, key="servers"):
    indent_unit = draw(sampled_from(["  ", "    ", "\t", None]))

    def generate_whitespace(depth):
        fillers = ["", "", " ", "\n", *([" // it's, {\n", ' /* "x": 1, */', "\n/*\n*/"] if has_comments else [])]
        return draw(sampled_from(fillers)) + ("" if indent_unit is None else "\n" + indent_unit * depth)

    def generate_object(members, depth):
        if not members:
            return "{" + draw(sampled_from(["", " ", generate_whitespace(depth)])) + "}"
        comma = draw(sampled_from(["", ","])) if has_comments else ""
        return (
            "{"
            + ",".join(generate_whitespace(depth + 1) + member for member in members)
            + comma
            + generate_whitespace(depth)
            + "}"
        )

    user_entries = sample_items(draw, [f'"mine{index}": {value}' for index, value in enumerate(JSON_VALUES)], None)
    section = draw(
        sampled_from([None, f'"{key}": null', *[f"{json.dumps(key)}: {generate_object(user_entries, 1)}"] * 3])
    )
    members = sample_items(draw, [f'"s{index}" : {value}' for index, value in enumerate(JSON_VALUES)], section)
    return convert_line_endings(draw, generate_whitespace(0) + generate_object(members, 0) + generate_whitespace(0))


@st.composite
def generate_toml_text(draw, key="servers"):
    top = [
        'model = "o3" # why\n',
        "# top\n",
        "\n",
        f'text = """\n[{key}.one]\n\\""""\n',
        "grid = [\n[1], # ]\n]\n",
        "x = nan\n",
    ]
    tables = ["[tui]\n  a = 'b#'\n", "\n\n", "# between\n", "[[hooks]]\nb = '''\n['''\n", '[projects."/a]b"]\nc = 1\n']
    inline = draw(sampled_from([None, None, None, "{}", "{ }", '{ mine = { url = "u" } }']))
    user_entries = [
        f'[{key}.mine]\nurl = "u"\n[{key}.mine.env]\n',
        f"[ {key} . 'a.b' ] # why\n",
        f"[{key}]\nshort = {{}}\n",
    ]
    lines = sample_items(draw, top, inline and f"{key} = {inline}\n") + sample_items(
        draw, tables + ([] if inline else user_entries), None
    )
    return convert_line_endings(draw, "# config\n" + "".join(lines))


@st.composite
def generate_yaml_text(draw, is_list, key="servers"):
    indent = draw(sampled_from(["", "  ", "    "] if is_list else ["  ", "    "]))
    if is_list:
        user_entries = [
            "- name: mine\n  url: u # why\n",
            "-\n  name: late\n",
            "- {name: flow}\n",
            "- name: nil\n  env:\n",
        ]
        user_entries.append("- name: long\n  note: |\n    - one\n\n")
        inline = [" []", " [ ]", " [{name: mine}]", " [\n  {name: mine}, # why\n  ]"]
    else:
        user_entries = [
            "mine:\n  args:\n  - a\n  # b\n",
            "'a b': {u: 1}\n",
            "nil:\n",
            "long: >\n  one:\n\n",
            "on: yes # why\n",
        ]
        inline = [" {}", "   { }", " {mine: 1}", " {\n  mine: 1, # why\n  }"]
    block = "".join(
        indent + line + "\n"
        for item in sample_items(draw, ["# note\n", "\n", *user_entries], None)
        for line in item.splitlines()
    )
    value = draw(sampled_from(["", " null", " ~", *inline])) + draw(sampled_from(["\n", " # why\n"]))
    section = draw(sampled_from([None, f"{key}:{value}", f"{key}:\n{block}", f'"{key}": # why\n{block}']))
    others = [
        "# top\n",
        "\n",
        "name: '😀 #'\n",
        "models:\n- a\n-   b: 1\n",
        f"rule: |\n  {key}:\n",
        "empty:\n",
        "d: 2020-01-01\n",
    ]
    body = "version: 1\n" + "".join(sample_items(draw, others, section))
    body = draw(sampled_from([body, body, body, f"---\n{body}...\n", "{}\n", '{"a": 1}\n', "# nothing yet\n"]))
    return convert_line_endings(draw, body)


FORMATS = {
    "json": ("json", False, generate_json_text(has_comments=False)),
    "jsonc": ("jsonc", False, generate_json_text(has_comments=True)),
    "toml": ("toml", False, generate_toml_text()),
    "yaml-map": ("yaml", False, generate_yaml_text(is_list=False)),
    "yaml-list": ("yaml", True, generate_yaml_text(is_list=True)),
}
