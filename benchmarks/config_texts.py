"""Generates host config files for the fuzzer: valid ones, mutated ones, and large repetitive ones."""

import re
from random import Random

from registry.hosts.base import Host

COMMENT = b"added later"
_JSON_VALUES = [
    '"a // b"',
    r'"C:\\x\\"',
    '"/* 中文😀 */"',
    "1.50",
    "null",
    "[1, {}]",
    '{"KEY": {"one": 1}}',
    '"},"',
    "1e999",
]
_TOML_SETTINGS = [
    *('model = "o3" # why\n', "# top\n", "\n", 'text = """\n[KEY.one]\n\\""""\n', "grid = [\n[1], # ]\n]\n"),
    *("x = inf\n", "'a b'.c = 1979-05-27 07:32:00\n", '"" = {a.b = [{}]}\n', " \t\n"),
]
_TOML_TABLES = ["[tui]\n  a = 'b#'\n", "\n\n", "# note\n", "[[hooks]]\nb = '''\n['''\n", '[projects."/a]b"]\nc = 1\n']
_TOML_SERVERS = ['[KEY.mine]\nurl = "u"\n[KEY.mine.env]\n', "[ KEY . 'a.b' ] # why\n", "[KEY]\nshort = {}\n"]
_YAML_SETTINGS = [
    *(
        "# top\n",
        "\n",
        "name: '😀 #'\n",
        "models:\n- a\n-   b: 1\n",
        "rule: |\n  KEY:\n",
        "empty:\n",
        "d: 2020-01-01\n",
    ),
    *("base: &base {a: 1}\nderived:\n  <<: *base\n", "url: [http://a.example/b?c=d, a:b]\n", "t: !!str 1\n", "  \n"),
]
_YAML_SERVERS = {
    False: ["mine:\n  args:\n  - a\n  # b\n", "'a b': {u: 1}\n", "nil:\n", "long: >\n  one:\n\n", "on: yes # why\n"],
    True: [
        "- name: mine\n  url: u # why\n",
        "-\n  name: late\n",
        "- {name: flow}\n",
        "- name: long\n  a: |\n    - b\n\n",
    ],
}
_TOKENS = [
    *"{}[],:#\"'\\/*-&!|>?=.~ \t\n\r\0\x0c\x85\xa0\u2028\ufeff😀",
    *("\r\n", "\n\n", "  ", "//", "/*", "*/", '"""', "'''", "- ", ": ", "? ", "&a ", "*a", "<<: ", "|+\n", "---\n"),
    *("...\n", "KEY", "null", "NaN", "one", "!!map ", "{}", "[]", "# c\n", "// c\n", "/**/", "\\ud800", "9" * 5000),
]
# In a unit, N is replaced by a counter, and M by its previous value.
_REPEATED_UNITS = {
    "json": ['"kN":1,', '"kN":{},\n', '"kN":[[[]]],', "/**/", "//\n", " ", "\n", '"k":1,', '"kN":{/**/},', "[", "1,"],
    "toml": [
        *("kN=1\n", "[tN]\n", "[KEY.kN]\n", "[[t]]\n", "#\n", "\n", "kN={},", "a.", '"a".', "1,", "[],", "[", '\\"'),
        *(
            "'kN'=1\n",
            "a.a.a.a.a.a.a.kN=1\n",
            "kN.a.a.a.a.a.a.a=1\n",
            '"""',
            "KEY.kN.a=1\n",
        ),
    ],
    "yaml": [
        *(
            "kN: 1\n",
            "  kN:\n",
            "- 1\n",
            "-\n",
            "  - name: kN\n",
            "1,",
            "[],",
            "kN,",
            "{},",
            "[",
            "- ",
            "#\n",
            "   #\n",
        ),
        *("\n", " ", "aN: &aN [*aM, *aM]\n", "aN: &aN [*aM]\n", "aN: &aN {<<: *aM, kN: 1}\n", "  kN: *a0\n", "? "),
        *("[" * 40 + "]" * 40 + ",", "  kN: {a: '#'} #\n", "a:,", "kN: {a: [1]},"),
    ],
}
_NESTED_UNITS = {
    "json": [('{"a":@}', "[", "]"), ('{"KEY":{"a":@}}', '{"a":', "}")],
    "toml": [("a=@\n", "[", "]"), ("[KEY]\na=@\n", "{a.a.a.a.a.a.a.a=", "}")],
    "yaml": [("a: @\n", "[", "]"), ("KEY: @\n", "{a: ", "}"), ("a:\n@\n", "- ", "")],
}
_CONTEXTS = {
    "json": ['{@"a":1}', '{"KEY":{@"a":1}}', '{"KEY":{"a":1@}}', '{"KEY":{"a":[@1]}}', '{"KEY":{@}}', "@{}", "@"],
    "toml": ["@", "[KEY]\n@", "KEY={@a={}}\n", "[@a]\n", "@a=1\n", "a=[@]\n", "[a.a.a.a.a.a.a.a]\n@"],
    "yaml": [
        *(
            "@",
            "a0: &a0 {b: 1}\n@",
            "a0: &a0 [1, 2]\nKEY:\n@",
            "KEY:\n@",
            "a: [@]\n",
            "KEY: {@}\n",
            "KEY: [@]\n",
            "{@}",
        ),
        *("a:\n@", "KEY:\n  a: [@] #\n", "KEY:\n- name: a\n@", "KEY:\n  a: 1\n@"),
    ],
}


def generate_text(random: Random, host: Host) -> tuple[str, str]:
    """Return a label and the text. Sync must accept a text labelled "valid"."""
    syntax = host.format.removesuffix("c")
    label = random.choices(["valid", "mutated", "repeated", "nested"], [40, 53, 5, 2])[0]
    if label == "repeated":
        unit, context = random.choice(_REPEATED_UNITS[syntax]), random.choice(_CONTEXTS[syntax])
        count = random.choices([10_000, 100_000, 1_000_000], [60, 38, 2])[0] // len(unit)
        units = (unit.replace("N", str(index + 1)).replace("M", str(index)) for index in range(count))
        label, text = f"{unit!r} in {context!r}", context.replace("@", "".join(units))
    elif label == "nested":
        context, opening, closing = random.choice(_NESTED_UNITS[syntax])
        depth = random.choice([random.randint(1, 400), random.randint(900, 1000), 20_000])
        text = context.replace("@", f"{opening * depth}1{closing * depth}")
    elif syntax == "yaml":
        text = _generate_yaml(random, bool(host.name_field))
    else:
        text = _generate_toml(random) if syntax == "toml" else _generate_json(random)
    for _ in range(random.randint(1, 3) if label == "mutated" else 0):
        index = random.randint(0, len(text))
        text = text[:index] + random.choice([*_TOKENS, *[""] * 10]) + text[index + random.choice([0, 0, 1, 3]) :]
    text = text.removesuffix(random.choice(["", "\n"])).replace("\n", random.choice(["\n", "\n", "\r\n"]))
    return label, text.replace("KEY", host.key_path[0])


def insert_comment(random: Random, host: Host, content: bytes) -> bytes:
    """Insert COMMENT at the end of a line, on a new line, or after a comma or bracket. The result may be invalid."""
    index = random.choice([match.end() for match in re.finditer(rb"[,\[{]|(?=\r\n)|(?<!\r)(?=\n)|\Z", content)])
    comment = (b" // " if "json" in host.format else b" # ") + COMMENT
    suffix = b"" if content[index : index + 1] in b"\r\n" else b"\n     "
    return content[:index] + random.choice([b"", b"\n", b"\n    "]) + comment + suffix + content[index:]


def _sample_items(random: Random, items: list[str], extra: str | None = None) -> list[str]:
    sample = random.sample(items, random.randint(0, 4))
    if extra is not None:
        sample.insert(random.randint(0, len(sample)), extra)
    return sample


def _generate_json(random: Random) -> str:
    indent = random.choice(["  ", "    ", "\t", "", None])

    def generate_gap(depth: int) -> str:
        comment = random.choice(["", "", "", " ", "\n", " // it's, {\n", ' /* "x": 1, */', "\n/*\n*/"])
        return comment + ("" if indent is None else "\n" + indent * depth)

    def generate_object(members: list[str], depth: int) -> str:
        spaced = [generate_gap(depth + 1) + member + random.choice(["", "", "", " ", "/**/"]) for member in members]
        return "{" + ",".join(spaced) + random.choice(["", "," if members else ""]) + generate_gap(depth) + "}"

    members = [f'"s{index}" : {value}' for index, value in enumerate(_JSON_VALUES)]
    servers = random.choice(["null", "{}", *[generate_object(_sample_items(random, members), 1)] * 4])
    section = random.choice([None, f'"KEY": {servers}', f'"KEY"{generate_gap(1)}:{generate_gap(1)}{servers}'])
    return generate_gap(0) + generate_object(_sample_items(random, members, section), 0) + generate_gap(0)


def _generate_toml(random: Random) -> str:
    inline = random.choice([None, None, None, "KEY = {}\n", "KEY = { } # why\n", 'KEY = { mine = { url = "u" } }\n'])
    tables = _sample_items(random, _TOML_TABLES + ([] if inline else _TOML_SERVERS))
    return "".join(["# config\n", *_sample_items(random, _TOML_SETTINGS, inline), *tables])


def _generate_yaml(random: Random, is_list: bool) -> str:
    indent = random.choice(["  ", "    ", "" if is_list else " "])
    items = _sample_items(random, ["# note\n", "\n", *_YAML_SERVERS[is_list]])
    block = "".join(f"{indent}{line}\n" for item in items for line in item.splitlines())
    brackets, item = ("[@]", "{name: mine}") if is_list else ("{@}", "mine: 1")
    flow = " " + brackets.replace("@", random.choice(["", " ", item, f"\n  {item}, # why\n  ", " # none\n  "]))
    value = random.choice(["", " null", " ~", flow, flow, f"\n  {flow}"]) + random.choice(["\n", " # why\n"])
    section = random.choice([None, f"KEY:{value}", f"KEY:\n{block}", f'"KEY" : # why\n{block}'])
    body = "version: 1\n" + "".join(_sample_items(random, _YAML_SETTINGS, section))
    return random.choice([body] * 6 + [f"---\n{body}...\n", "{}\n", '{"a": 1}\n', "# empty\n", f"{{KEY:{flow}}}\n"])
