"""The command index, the layout of `--help`, and piped tables."""

import subprocess
import sys
from importlib import import_module

import pytest

from dsh_custodian.cli import output
from dsh_custodian.cli.arguments import build_command_parser, build_main_parser, translate_argparse, wrap_help
from dsh_custodian.cli.commands import COMMAND_GROUPS, COMMAND_NAMES, load_command
from dsh_custodian.messages import Message


def test_command_index_matches_the_declarations_in_each_module():
    for group in COMMAND_GROUPS:
        declared = import_module(f"dsh_custodian.cli.commands.{group.module_name}").COMMANDS
        assert [command.name for command in declared] == group.command_names


def test_running_a_command_imports_no_other_command_module(tmp_path):
    code = (
        "import sys; from dsh_custodian.cli import main; main(sys.argv[1:]);"
        "print([name for name in sys.modules if name.startswith('dsh_custodian.cli.commands.')])"
    )

    stdout = subprocess.check_output([sys.executable, "-c", code, "sessions", "--json", "--home", tmp_path], text=True)

    assert stdout.splitlines()[-1] == "['dsh_custodian.cli.commands.browse']"


@pytest.mark.parametrize("language", ["en", "zh"])
def test_main_help_lists_each_command_under_the_heading_of_its_group(language, monkeypatch):
    monkeypatch.setenv("LANGUAGE", language)
    monkeypatch.setenv("COLUMNS", "200")

    sections = [section.splitlines() for section in build_main_parser().format_help().split("\n\n")]

    names_by_heading = {heading: [line.split()[0] for line in lines] for heading, *lines in sections}
    for group in COMMAND_GROUPS:
        assert names_by_heading[group.heading.render(language)] == group.command_names


@pytest.mark.parametrize("language", ["en", "zh"])
def test_narrow_help_keeps_words_and_examples_whole(language, monkeypatch):
    def format_help(name, column_count):
        monkeypatch.setenv("COLUMNS", str(column_count))
        with translate_argparse():
            return build_command_parser(load_command(name)).format_help()

    def split_words(help_text):
        return help_text.translate({ord(mark): f"{mark} " for mark in "，。：；、"}).split()

    monkeypatch.setenv("LANGUAGE", language)
    for name in COMMAND_NAMES:
        narrow_help = format_help(name, 45)
        assert split_words(narrow_help) == split_words(format_help(name, 1000))
        assert all(f"  {example}\n" in narrow_help for example in load_command(name).examples)


@pytest.mark.parametrize(
    ("help_text", "expected_lines"),
    [
        ("usage: x [-h] --target T [T ...]", ["usage: x [-h]", "         --target T [T ...]"]),
        ("Then run `dsh-custodian trash --empty`.", ["Then run", "`dsh-custodian trash --empty`."]),
        ("  -k  an age like '2 weeks'", ["  -k  an age like", "      '2 weeks'"]),
        ("  -k  只列出会话，不做修改", ["  -k  只列出会话，", "      不做修改"]),
    ],
)
def test_wrap_help_breaks_only_between_tokens(help_text, expected_lines):
    assert wrap_help(help_text, "usage: x ", 22).splitlines() == expected_lines


def test_piped_table_quotes_cells_that_a_spreadsheet_would_evaluate(capsys):
    formulas = ["=1+1", "+1", "-1", "@SUM(A1)", " =1", '"=1"', "＝1"]
    plain_cells = ["-", "a=1", ""]

    output.print_table([output.Column(Message("cli.column-label"))], [[cell] for cell in formulas + plain_cells])

    assert capsys.readouterr().out.splitlines() == ["LABEL", *(f"'{cell}" for cell in formulas), *plain_cells]
