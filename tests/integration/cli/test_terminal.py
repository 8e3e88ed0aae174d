"""Parsing, help, languages and output of the command line."""

import argparse
import json
import os
import re
import shlex
import shutil
import subprocess
import sys

import pytest

from dsh_custodian import __version__, sample
from dsh_custodian.cli.arguments import build_command_parser
from dsh_custodian.cli.commands import COMMAND_NAMES, load_command
from dsh_custodian.home.roots import locate_home
from support import damage, faults, rig
from support.homes import LEAD, Sandbox, make_remove_arguments

SAMPLE = sample.CONVERSATION


@pytest.fixture
def demo(tmp_path):
    sample.build_home(locate_home(str(tmp_path / "我的 home")))
    return Sandbox(tmp_path / "我的 home")


def test_demo_removes_and_restores_on_a_home_that_the_real_host_loads(empty_home, host_loader):
    steps = empty_home.run_json("demo", "--keep", empty_home.root)["steps"]

    assert [len(step["result"]["teammates"]) for step in steps[::2]] == [2, 1, 2]
    loaded = host_loader.load_all(empty_home)[SAMPLE]
    assert {agent["id"] for agent in steps[-1]["result"]["teammates"]} <= set(loaded["children"])
    if not rig.has_team_mode():  # which ignores the member records of 0.2.1
        assert loaded["team"] == ["dft-runner", "librarian"]


def test_demo_modifies_no_home(tmp_path):
    result = Sandbox(tmp_path / "none").run("demo")

    assert (result.status, "Restored teammate 'dft-runner'" in result.out) == (0, True)
    assert list(tmp_path.iterdir()) == []


def test_version_is_printed_and_a_missing_command_is_a_usage_error(demo):
    assert (
        subprocess.check_output([sys.executable, "-m", "dsh_custodian", "--version"], text=True).split()[1]
        == __version__
    )
    for arguments in (
        [],
        ["nonsense"],
        ["remove"],
        ["restore"],
        ["trash", "--backups"],
        [*make_remove_arguments("x"), "--purge", "--keep-files"],
    ):
        assert demo.run(*arguments).status == 2


@pytest.mark.parametrize("name", COMMAND_NAMES)
def test_every_example_in_the_help_parses(name):
    parser = build_command_parser(load_command(name))
    examples = re.findall(rf"dsh-custodian {name}\b([^|)#\n]*)", "\n".join(parser.examples))

    assert examples
    for example in examples:
        parser.parse_args(shlex.split(example))


def test_missing_home_is_an_error_and_an_empty_home_is_not(tmp_path):
    assert "--home" in Sandbox(tmp_path / "none").assert_refused("no-home", "sessions")
    empty = Sandbox(tmp_path)

    assert empty.run("sessions").out.startswith("No conversations in")
    assert (
        empty.run_json("trash")["entries"]
        == empty.run_json("doctor")["findings"]
        == empty.run_json("prune")["removals"]
        == []
    )
    empty.assert_refused("unknown-session", "list", "--session", "x")
    assert list(tmp_path.iterdir()) == []


def test_home_comes_from_the_environment_unless_that_is_blank(monkeypatch, tmp_path):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.setenv("DSH_HOME", " ~/other ")
    assert locate_home().root == tmp_path / "other"
    monkeypatch.setenv("DSH_HOME", "  ")
    assert locate_home().root == tmp_path / ".dsh"


def test_sessions_are_newest_first_with_their_descendants_and_filters(home):
    with home.start_host() as host:
        host.start("session-7c99").run_turn("你好")
    sessions = [session for session in home.list_session_ids() if session != "session-7c99"]
    paths = [*map(home.get_log_path, sessions), *map(home.get_cache_path, sessions)]
    sizes = sum(path.stat().st_size for path in paths if path.exists())

    newer, lead = home.run_json("sessions")["sessions"]

    assert (newer["title"], lead["children"], lead["size"], lead["project"]) == (
        "你好",
        7,
        sizes,
        str(home.work_directory),
    )
    for flags, expected in (
        (["--with-agents"], [lead]),
        (["--search", "你好"], [newer]),
        (["--limit", "1"], [newer]),
        (["--project", home.work_directory.name.upper(), "--since", "1 天"], [newer, lead]),
        (["--project", "elsewhere"], []),
    ):
        assert home.run_json("sessions", *flags)["sessions"] == expected
    assert LEAD in home.assert_refused("ambiguous-session", "list", "--session", "7c")
    assert LEAD in home.assert_refused("unknown-session", "list", "--session", "7c1d2e9b")


def test_label_cannot_inject_terminal_escapes_or_table_rows(demo):
    label = "\x1b]0;owned\x07\nfake\trow\u202e\ud800"
    demo.append("subagent/catalog", {"childId": "x", "mode": "external", "label": label}, SAMPLE)

    listed, removed = (
        demo.run("list", "--session", "3f2a").out,
        demo.run(*make_remove_arguments("x", session="3f2a")).out,
    )

    assert len(listed.splitlines()) == 8
    for text in (listed, removed, demo.run("trash").out):
        assert "\\x1b]0;owned\\x07\\nfake\\trow\\u202e\\ud800" in text


def test_plan_to_empty_the_trash_names_each_agent_and_conversation_once(demo):
    demo.remove("dft-runner", "librarian", session="3f2a")
    plan = demo.run("trash", "--empty", "--dry-run").out
    assert [plan.count(name) for name in ("dft-runner", "librarian", "检查收敛性")] == [1, 1, 1]

    demo.run_json("trash", "--empty", "--yes")
    demo.run_json("delete", "3f2a")
    assert demo.run("trash", "--empty", "--dry-run").out.count("catalyst screening") == 1


def test_kind_columns_repeat_neither_the_state_nor_the_word_trash(demo):
    assert {row.split("\t")[2] for row in demo.run("list", "3f2a").out.splitlines()[2:]} == {"teammate", "subagent"}
    demo.remove("dft-runner", session="3f2a")
    assert demo.run("trash").out.splitlines()[1].split("\t")[1] == "agent"


@pytest.mark.parametrize("page", ["cp1252", "gbk"])
def test_output_supports_a_legacy_code_page(demo, page):
    env = {"PYTHONIOENCODING": page}

    text = faults.run_cli(demo, "list", "--session", "3f2a", env=env, check=True).stdout.decode(page)
    data = json.loads(faults.run_cli(demo, "list", "--session", "3f2a", "--json", env=env).stdout)

    assert ("整理文献" if page == "gbk" else "\\u6574") in text
    assert data["teammates"][1]["label"] == "整理文献"


@pytest.mark.parametrize(
    ("variables", "is_chinese"),
    [
        ({"LANG": "zh_CN.UTF-8"}, True),
        ({"LANG": "en_US.UTF-8", "LC_MESSAGES": "zh_TW"}, True),
        ({"LANG": "zh_CN.UTF-8", "LC_ALL": "C"}, False),
        ({"LANGUAGE": "zh_CN:en", "LANG": "de_DE"}, True),
    ],
)
def test_language_follows_the_system_except_in_json_and_piped_tables(demo, monkeypatch, variables, is_chinese):
    def read_script_output():
        table = [line.split("\t")[:5] for line in demo.run("list", "3f2a").out.splitlines()[1:]]
        return table, demo.run("remove", "3f2a", "--target", "nobody", "--json").err

    in_english = read_script_output()
    for name in ("LANGUAGE", "LC_ALL", "LC_MESSAGES", "LANG"):
        monkeypatch.setenv(name, variables.get(name, ""))

    assert ("没有智能体“nobody”" in demo.run("remove", "3f2a", "--target", "nobody").err) == is_chinese
    assert ("缺少必需的参数" in demo.run("remove", "3f2a").err) == is_chinese
    assert read_script_output() == in_english


@pytest.mark.parametrize("name", COMMAND_NAMES)
def test_all_help_is_translated_into_chinese(name, monkeypatch):
    monkeypatch.setenv("LANGUAGE", "zh")
    parser = build_command_parser(load_command(name))
    texts = [parser.description, *(action.help for action in parser._actions if action.dest != "help")]

    assert [text for text in texts if text != argparse.SUPPRESS and (not text or text.isascii())] == []


@pytest.mark.parametrize(
    "arguments", [[], ["nonsense"], ["list"], ["list", "a", "--session", "b"], ["prune", "--keep", "x"]]
)
def test_usage_error_under_json_is_json(demo, arguments):
    result = demo.run(*arguments, "--json")

    assert (result.status, json.loads(result.err)["error"]["code"]) == (2, "usage")


def test_session_is_accepted_as_a_title_and_as_a_positional_argument(demo):
    assert demo.run_json("list", " 催化剂筛选  CATALYST screening")["session"] == SAMPLE


def test_piped_output_is_utf_8_in_any_locale(demo):
    env = {"PYTHONIOENCODING": "", "LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}

    assert "整理文献".encode() in faults.run_cli(demo, "list", "3f2a", env=env, check=True).stdout


def test_closed_pipe_is_not_an_error(demo):
    reading, writing = os.pipe()
    os.close(reading)

    done = faults.run_cli(demo, "sessions", capture_output=False, stdout=writing, stderr=subprocess.PIPE)

    os.close(writing)
    assert (done.returncode, done.stderr) == (0, b"")


if sys.platform != "win32":
    import pty

    from rich.cells import cell_len

    def run_on_terminal(home, *words, typed="", env=()):
        master, terminal = pty.openpty()
        streams = {"stdin": terminal, "stdout": terminal, "stderr": terminal}
        process = subprocess.Popen(faults.build_cli_command(home, *words), env={**os.environ, **dict(env)}, **streams)
        os.close(terminal)
        os.write(master, typed.encode())
        shown = b""
        try:
            while chunk := os.read(master, 4096):
                shown += chunk
        except OSError:
            pass  # how Linux says that the other end has closed
        os.close(master)
        return process.wait(), shown.decode()

    def test_tree_with_chinese_labels_is_aligned(demo):
        _, heading, *rows = run_on_terminal(demo, "list", "--session", "3f2a")[1].splitlines()

        assert rows[1].startswith("`- 检查收敛性")
        assert {cell_len(re.split("teammate|subagent", row)[0]) for row in rows} == {heading.index("KIND")}

    @pytest.mark.parametrize(("typed", "status", "left"), [("\n", 1, 6), ("\x04", 1, 6), (" Y \n", 0, 5)])
    def test_purge_asks_for_confirmation(demo, typed, status, left):
        ended, shown = run_on_terminal(
            demo, *make_remove_arguments("librarian", session="3f2a"), "--purge", typed=typed
        )

        assert "This cannot be undone. [y/N]" in shown
        assert (ended, len(demo.list_session_ids())) == (status, left)

    def test_prune_and_emptying_the_trash_ask(demo):
        assert run_on_terminal(demo, "prune", "--older-than", "0", typed="n\n")[0] == 1
        assert len(demo.list_session_ids()) == 6
        assert "To undo" in run_on_terminal(demo, "prune", "--older-than", "0", typed="y\n")[1]
        assert run_on_terminal(demo, "trash", "--empty", typed="n\n")[0] == 1
        assert len(demo.run_json("trash")["entries"]) == 1
        assert "Deleted 1 trash entry" in run_on_terminal(demo, "trash", "--empty", typed="y\n")[1]

    @pytest.mark.parametrize("answer", ["y", "n"])
    def test_doctor_offers_to_relist_a_hidden_agent(home, answer):
        damage.remove_as_legacy_plugin(home, "peer", keep_files=True)

        ended, shown = run_on_terminal(home, "doctor", "--fix", typed=f"y\n{answer}\n")

        assert "List it again?" in shown
        assert (ended, "peer" in home.list_agents()) == ((0, True) if answer == "y" else (3, False))

    def test_doctor_shows_progress_without_colour_if_colour_is_disabled(demo):
        shown = run_on_terminal(demo, "doctor", env={"NO_COLOR": "1", "TERM": "xterm-256color"})[1]

        assert "Checking" in shown
        assert not re.search(r"\x1b\[[0-9;]*(3[0-8]|9[0-7])[0-9;]*m", shown)

    def test_bash_completes_commands_and_options(demo):
        script = demo.run("completion", "bash").out
        function = re.search(r"^complete .*-F (\w+)", script, re.MULTILINE)[1]
        ask = f'COMP_WORDS=(dsh-custodian "$@"); COMP_CWORD=$#; {function} 2>/dev/null; echo "${{COMPREPLY[@]}}"'

        def complete(*words):
            return subprocess.check_output(
                [shutil.which("bash"), "-c", script + ask, "bash", *words], text=True
            ).split()

        assert complete("re") == ["remove", "redact", "restore"]
        assert complete("remove", "--k") == ["--keep-files"]

    @pytest.mark.parametrize("language", ["en", "zh"])
    def test_tables_and_help_fit_80_columns_and_a_shortened_id_is_accepted(demo, language):
        env = {"LANGUAGE": language, "COLUMNS": "80"}
        row = {"childId": "x" * 36, "mode": "external", "label": "很长的标签" * 20}
        demo.append("subagent/catalog", row, SAMPLE)
        demo.remove("dft-runner", "librarian", session="3f2a")

        for words in (
            ["sessions"],
            ["list", "3f2a"],
            ["trash"],
            ["--help"],
            *([name, "--help"] for name in COMMAND_NAMES),
        ):
            lines = run_on_terminal(demo, *words, env=env)[1].splitlines()
            assert [line for line in lines if cell_len(line) > 80 and str(demo.root) not in line] == []
        short_id = run_on_terminal(demo, "list", "3f2a", env=env)[1].splitlines()[2].split()[-1]
        assert len(short_id) == 8
        assert demo.remove(short_id, session="3f2a")["agents"][0]["label"] == "review the parser"

    def test_question_in_chinese_lists_every_agent(demo):
        words = ["remove", "3f2a", "--target", "dft-runner", "--purge"]

        status, shown = run_on_terminal(demo, *words, typed="是\n", env={"LANGUAGE": "zh"})

        question, _, answer = shown.partition("[y/N]")
        assert all(part in question for part in ("团队成员“dft-runner”", "子智能体“检查收敛性”", "此操作无法撤销"))
        assert (status, "已永久删除" in answer) == (0, True)
