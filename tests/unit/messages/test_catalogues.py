"""The catalogues agree with each other and with the code."""

import argparse
import ast
import json
import marshal
import re
from pathlib import Path
from string import Formatter

import pytest

import dsh_custodian
from dsh_custodian.messages import Message, deserialize, serialize

PACKAGE = Path(dsh_custodian.__file__).parent
PLUGIN = Path(__file__).parents[3] / "plugin"
CHINESE = re.compile("[\u4e00-\u9fff]")
KEY_ARGUMENT_INDEXES = {"Message": 0, "translate": 0, "CorruptLogError": 0, "LogLimitError": 0, "CustodianError": 1}
# Use instead: conversation, repair, permanently, automatic clean-up, directory; 智能体, 团队成员, 会话, 永久, 目录.
BANNED_WORDS = re.compile(
    r"\b(?:sessions?|(?:un)?mend(?:s|ed|ing)?|fix(?:es|ed)?|for good|housekeeping|retention|folders?)\b"
    "|代理|队友|对话|彻底|文件夹",
    re.IGNORECASE | re.ASCII,
)
# Parameter names, options, commands, paths, Windows' own term and the product's Chinese name.
ALLOWED_PHRASES = (
    r"\{\w+|--[\w-]+|`[^`]*`|dsh-custodian sessions"
    r"|(?:/|的 )sessions|sessions[- ](?:root|directory)|logon session|代理管家"
)


def load_catalogue(language):
    topics = {path.stem: json.loads(path.read_bytes()) for path in (PACKAGE / "messages" / language).glob("*.json")}
    return {f"{topic}.{name}": text for topic, texts in topics.items() for name, text in texts.items()}


def list_parameters(template):
    return {name for _, name, _, _ in Formatter().parse(template) if name}


def iter_source_nodes():
    for path in PACKAGE.rglob("*.py"):
        yield from ((path, node) for node in ast.walk(ast.parse(path.read_bytes())))


def test_both_languages_have_the_same_messages_with_the_same_parameters():
    english, chinese = load_catalogue("en"), load_catalogue("zh")

    assert english.keys() == chinese.keys()
    assert [key for key in english if list_parameters(english[key]) != list_parameters(chinese[key])] == [
        "errors.verbatim"
    ]


def test_every_message_that_the_code_names_is_there_and_gets_its_parameters():
    english, wrong = load_catalogue("en"), []
    for path, node in iter_source_nodes():
        key_index = KEY_ARGUMENT_INDEXES.get(getattr(getattr(node, "func", None), "id", ""))
        if key_index is not None and len(node.args) > key_index:
            key, given = getattr(node.args[key_index], "value", None), {keyword.arg for keyword in node.keywords}
            if isinstance(key, str) and (
                key not in english or not (None in given or list_parameters(english[key]) <= given)
            ):
                wrong.append(f"{path.name}: {key}")

    assert wrong == []


def find_unused_keys(messages):
    """Return the keys of `messages` that no code can produce.

    A key is used if it is a string literal, or if it matches an f-string such as `f"agents.excluded-{reason}"` and
    each variable part is a string literal. The plugin's keys are TypeScript literals; argparse looks up by text.
    """
    literals, patterns = set(), []
    for _, node in iter_source_nodes():
        if isinstance(node, ast.Constant):
            literals.add(node.value)
        elif isinstance(node, ast.JoinedStr) and re.match(r"\w+\.", str(getattr(node.values[0], "value", ""))):
            parts = (re.escape(part.value) if isinstance(part, ast.Constant) else "(.+?)" for part in node.values)
            patterns.append(re.compile("".join(parts)))
    scripts = "".join(path.read_text("utf-8") for path in (PLUGIN / "host").rglob("*.ts"))
    script_literals = set(re.findall(r"'([\w-]+)'", scripts))
    variable_parts = literals | script_literals
    argparse_bytecode = marshal.dumps(argparse.__spec__.loader.get_code("argparse"))

    def is_used(key):
        topic, _, name = key.partition(".")
        if key in literals:
            return True
        if topic == "plugin":
            return name in script_literals
        if topic == "argparse":
            return messages[key].encode() in argparse_bytecode
        return any(match and set(match.groups()) <= variable_parts for match in (p.fullmatch(key) for p in patterns))

    return [key for key in messages if not is_used(key)]


def test_every_message_is_used():
    assert find_unused_keys(load_catalogue("en")) == []


def test_invented_key_is_reported_as_unused_in_every_topic_and_after_every_prefix():
    prefixes = {re.sub(r"\w+$", "", key) for key in load_catalogue("en")}
    prefixes |= {f"{key.partition('.')[0]}." for key in load_catalogue("en")}
    invented = {f"{prefix}nonexistent": "An invented text." for prefix in prefixes}

    assert find_unused_keys(invented) == list(invented)


@pytest.mark.parametrize("language", ["en", "zh"])
def test_no_message_contains_a_banned_synonym(language):
    texts = {key: re.sub(ALLOWED_PHRASES, "", text) for key, text in load_catalogue(language).items()}

    assert {key: words for key, text in texts.items() if (words := BANNED_WORDS.findall(text))} == {}


def test_chinese_text_occurs_only_in_its_catalogue_and_in_accepted_input():
    understood_as_input = {"arguments.py", "consent.py", "sample.py"}
    inline = {path.name for path, node in iter_source_nodes() if CHINESE.search(str(getattr(node, "value", "")))}

    assert inline <= understood_as_input


def test_message_round_trips_over_the_socket_and_braces_in_parameters_stay_literal():
    message = Message("agents.entry-from", title="{n} $&", conversation=Message("agents.conversation", title="{title}"))

    assert deserialize(serialize({"text": message})) == {"text": message}
    assert message.render("zh") == "{n} $&，来自会话“{title}”"
