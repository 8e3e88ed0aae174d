"""Validating and upgrading a log in the running host."""

from contextlib import closing

from dsh_custodian.doctor.log_checker import LogChecker
from dsh_custodian.home.index import SessionIndex
from dsh_custodian.home.roots import locate_home
from dsh_custodian.logs import host_validator
from dsh_custodian.logs.host_validator import HostValidator
from dsh_custodian.logs.reader import read_lines
from support import any_format
from support.any_format import Log, make_conversation


class CountingHost:
    """Counts the logs that it is shown. What a real host says of them is for the tests further down."""

    def __init__(self):
        self.logs, self.version, self.final_state = 0, "1.0.0", "accepted"

    def get_validator_id(self):
        return self.version

    def get_event_types(self):
        return ["turn/start"]

    def begin_validation(self, children, keep_upgraded):
        self.logs += 1
        return {"state": "reading", "available_bytes": 1 << 30}

    def feed_validation(self, chunk):
        return {"state": "reading"}

    def finish_validation(self):
        return {"state": self.final_state}


def check_with_host(host, log):
    """Check `log` as a new worker would, with nothing but the summary cache from earlier checks."""
    index = SessionIndex(locate_home(str(log.home)))
    with closing(index.cache):
        return LogChecker(HostValidator(host), ()).check_log(index, log.id).host_result.state


def test_result_of_the_host_is_cached_until_the_log_its_children_or_the_host_version_change(tmp_path):
    host, log = CountingHost(), make_conversation(tmp_path / "home", "one", 0)
    log.save()
    assert [check_with_host(host, log) for _ in range(2)] == ["accepted"] * 2
    assert host.logs == 1

    log.add_text_turn("more").save()
    check_with_host(host, log)
    assert host.logs == 2

    log.child_log.find_last_event("subagent/descriptor")["data"]["label"] = "renamed"
    log.child_log.save()
    check_with_host(host, log)
    assert host.logs == 3

    host.version = "2.0.0"
    check_with_host(host, log)
    check_with_host(host, log)
    assert host.logs == 4


def test_log_that_the_host_could_not_validate_is_sent_again(tmp_path):
    host, log = CountingHost(), Log(tmp_path / "home", "one")
    log.save()
    host.final_state = "unavailable"
    assert check_with_host(host, log) == "unavailable"

    host.final_state = "accepted"
    assert check_with_host(host, log) == "accepted"


def test_log_that_is_too_large_never_reaches_the_host(tmp_path):
    host, log = CountingHost(), Log(tmp_path / "home", "large")
    log.save()
    with log.path.open("ab") as file:
        for seq in range(log.seq, log.seq + (host_validator.CHECK_LIMIT >> 20)):
            filler = {"type": "filler", "seq": seq, "time": 0, "ignorable": True, "data": "x" * (1 << 20)}
            file.write(any_format.encode_rows([filler]))

    assert check_with_host(host, log) == "too-large"
    assert host.logs == 0


def test_validation_thread_that_cannot_start_affects_nothing_else(hosted_home):
    log = make_conversation(hosted_home.root, "old", 1)
    log.save()
    (script,) = hosted_home.root.glob("profiles/sdk/node_modules/dsh-custodian/validationThread.js")
    code = script.read_bytes()
    script.write_text("import 'a-package-that-this-host-lacks'")

    assert "a-package-that-this-host-lacks" in hosted_home.assert_refused("unsupported-host", "upgrade", log.id)
    assert list(hosted_home.list_agents(log.id)) == ["helper"]

    script.write_bytes(code)
    assert hosted_home.run_json("upgrade", log.id)["upgraded"] == [log.id, log.child_log.id]


def test_log_that_the_host_would_silently_cut_short_is_not_upgraded(hosted_home):
    log = make_conversation(hosted_home.root, "cut", 0).begin_turn("lost")
    log.rows[-2]["seq"] += 1
    log.save()
    assert hosted_home.load_children(log.id) == [log.child_log.id]

    assert "seq gap" in hosted_home.assert_refused("damaged-log", "upgrade", log.id)


def test_plain_log_is_upgraded_to_a_plain_one(hosted_home):
    log = Log(hosted_home.root, "plain", 2).add_tool_turn("one")
    log.save()
    plain = log.path.with_suffix("")
    plain.write_bytes(b"".join(read_lines(str(log.path))))
    log.path.unlink()

    hosted_home.run_json("upgrade", log.id)

    assert b'"version":4' in plain.with_name("session.v4.jsonl").read_bytes().splitlines()[0]
