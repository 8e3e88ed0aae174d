"""The rule engine, compared with the real host in every format."""

import json
import random

import pytest

from dsh_custodian.logs.rows import DELIVERY, is_chunk_run, renumber
from dsh_custodian.logs.rules import engine
from dsh_custodian.logs.rules.defects import Defect, DefectKind, DefectLog
from dsh_custodian.logs.rules.event_schemas import get_row_rules, get_valid_row_type
from dsh_custodian.logs.rules.schema import matches_type
from dsh_custodian.logs.validator import LogStatus, ValidationOptions, inspect_log, validate_log
from support import live
from support.any_format import Log, find_markers, make_conversation
from support.homes import encode_line, read_log_lines
from support.invalid_logs import CASES, add_task
from support.log_mutations import mutate_field, mutate_rows
from support.valid_logs import make_varied_log


def get_host_error(home, log):
    try:
        home.require_resumable(log)
    except live.HostError as error:
        return str(error)
    return None


def inspect_saved(log):
    log.save()
    return inspect_log(str(log.path), ValidationOptions(log.id, log.version))


def load_repair(log, inspection):
    """Replace the header and the rows of `log` by their repair, and save it."""
    log.header, *log.rows = map(json.loads, inspection.source.iter_lines())
    log.save()


def make_mutant(home, valid_log, name, rng):
    """Return a copy of `valid_log` with one random change, and that change. The host keeps what it has resumed."""
    log = Log(home.root, name, valid_log.version)
    rows = json.loads(json.dumps(valid_log.rows).replace(valid_log.id, log.id))
    log.rows, change = mutate_rows(rows, log.version, rng)
    return log, change


def test_every_defect_kind_has_a_case_and_messages():
    tested_elsewhere = {DefectKind.END_REASON, DefectKind.LONE_SURROGATE, DefectKind.AGENT_NAME}
    assert {case.kind for case in CASES} == set(DefectKind) - tested_elsewhere
    for kind in DefectKind:
        defect = Defect(kind, count=1, subjects=["x"])
        assert defect.describe().render("en") != defect.describe().render("zh")
        assert defect.describe_repair().render("en") != defect.describe_repair().render("zh")


@pytest.mark.parametrize("version", range(5))
def test_valid_log_is_unchanged(hosted_home, version):
    log = make_varied_log(hosted_home.root, f"valid-{version}", version)

    inspection = inspect_saved(log)

    assert (inspection.status, inspection.defects) == (LogStatus.VALID, ())
    assert list(inspection.source.iter_lines()) == read_log_lines(log.path)
    assert hosted_home.run_json("doctor")["findings"] == []
    assert get_host_error(hosted_home, log) is None


@pytest.mark.parametrize("version", range(4))
def test_host_accepts_the_repair_of_a_random_change_to_an_old_log(hosted_home, version):
    valid_log, rng = make_varied_log(hosted_home.root, "source", version), random.Random(version)
    repaired_count = 0
    for _ in range(60):
        log, change = make_mutant(hosted_home, valid_log, "changed", rng)
        inspection, expected_sayings = inspect_saved(log), find_markers(log.rows)
        if not inspection.source:
            assert get_host_error(hosted_home, log), change
            continue
        load_repair(log, inspection)
        assert get_host_error(hosted_home, log) is None, change
        assert find_markers(log.rows) == expected_sayings, change
        assert validate_log(str(log.path)).status == LogStatus.VALID, change
        repaired_count += bool(inspection.defects)
    assert repaired_count > 10


@pytest.mark.slow
def test_offline_result_on_a_mutated_current_log_agrees_with_the_host(hosted_home):
    valid_log, rng = make_varied_log(hosted_home.root, "source", 4), random.Random(4)
    disagreements, repaired_count, mutant_count = [], 0, 300
    for index in range(mutant_count):
        log, change = make_mutant(hosted_home, valid_log, f"mutant-{index}", rng)
        inspection = inspect_saved(log)
        error = get_host_error(hosted_home, log)
        # An invalid end reason fails only in the web host: see test_continuation.py.
        kinds = {defect.kind for defect in inspection.defects}
        if kinds != {DefectKind.END_REASON} and (error is None) != (inspection.status == LogStatus.VALID):
            disagreements.append(f"{change}: {inspection.status} {sorted(kinds)}, but {error}")
        elif error and inspection.source:
            load_repair(log, inspection)
            assert get_host_error(hosted_home, log) is None, change
            repaired_count += 1
    print(f"{mutant_count - len(disagreements)} of {mutant_count} agree", *disagreements, sep="\n")
    assert len(disagreements) <= mutant_count // 100, "\n".join(disagreements)
    assert repaired_count > mutant_count // 4


def test_typed_chunk_decoder_accepts_only_what_the_schema_leaves_unchanged(tmp_path):
    rows = [row for row in make_conversation(tmp_path / "home", "chunks", 0).rows if "chunk" in row["type"]]
    rng, run_count = random.Random(0), 0
    for _ in range(300):
        for row in mutate_rows(rows, 0, rng)[0]:
            (decoded,) = engine.iter_rows_with_runs([encode_line(row)], 0)
            if is_chunk_run(decoded):
                assert get_row_rules(0)[row["type"]](row, DefectLog()) is row
                run_count += 1
    assert run_count > 300


@pytest.mark.parametrize("version", range(5))
def test_valid_type_matches_ordinary_rows_and_only_what_the_schema_leaves_unchanged(tmp_path, version):
    log, rules = make_varied_log(tmp_path / "home", "types", version), get_row_rules(version)
    ordinary_rows = make_conversation(tmp_path / "home", "ordinary", version).rows
    for event_type in ("step/start", "user/message", "assistant/message", "tool/call", "tool/result", "step/end"):
        valid_type = get_valid_row_type(version, event_type)
        assert all(matches_type(row, valid_type) for row in ordinary_rows if row["type"] == event_type), event_type

    rng, matched_count = random.Random(version), 0
    for row in (row for row in log.rows if row["type"] in rules):
        for _ in range(30):
            mutant = json.loads(json.dumps(row))
            change = mutate_field(mutant, rng.choice(["add", "remove", "replace", "replace"]), rng)
            if matches_type(mutant, get_valid_row_type(version, row["type"])):
                assert rules[row["type"]](mutant, DefectLog()) is mutant, change
                matched_count += 1
    assert matched_count > 100


def test_defects_are_counted_and_the_repair_names_what_it_disables_or_drops(tmp_path):
    log = Log(tmp_path / "home", "ticks", 0)
    log.rows[0]["data"]["origin"] = "default"
    first_seq = log.add("meter/tick", {})
    log.add("meter/tick", {})

    dropped, disabled = inspect_saved(log).defects

    assert (disabled.kind, disabled.count, disabled.first_seq) == ("unknown-event", 2, first_seq)
    assert "2 events: meter/tick" in disabled.describe().render("en")
    assert "no effect" in disabled.describe_repair().render("en")
    assert "Drop those fields (origin)" in dropped.describe_repair().render("en")


def test_invalid_setting_is_a_defect_only_while_it_is_in_effect(tmp_path):
    log = Log(tmp_path / "home", "settings").add_text_turn("one")
    log.add("plan/mode", {"active": "no"})
    assert [defect.kind for defect in inspect_saved(log).defects] == [DefectKind.PROJECTED_VALUE]

    log.add("plan/mode", {"active": False})
    assert inspect_saved(log).status == LogStatus.VALID


def test_renumbered_task_keeps_its_latest_state(tmp_path):
    log = Log(tmp_path / "home", "tasks")
    add_task(log, revision=5, status="completed")

    load_repair(log, inspect_saved(log))

    assert log.rows[-1]["data"]["task"].items() >= {"revision": 1, "status": "completed"}.items()


def test_second_agent_with_one_name_is_renamed(tmp_path):
    log = Log(tmp_path / "home", "names").add_text_turn("one")
    for label in ("first", "second"):
        log.spawn_child(label)
        log.find_last_event("subagent/catalog")["data"] |= {"version": 3, "name": "twin"}

    load_repair(log, inspect_saved(log))

    first, second = (row["data"]["name"] for row in log.rows if row["type"] == "subagent/catalog")
    assert (first, second.partition("-")[0]) == ("twin", "repaired")


def test_every_kind_of_reference_is_renumbered():
    def renumber_event(kind, data, **envelope):
        row = {"type": kind, "seq": 20, "data": data, **envelope}
        return renumber(row, lambda seq: seq + 100 * (seq >= 5), 4)

    replacement = renumber_event(
        "user/message", {}, sourceEventSeqs=[1, [4, 6]], surfaceOp={"startSeq": 4, "endSeq": 6}
    )
    assert replacement["seq"] == 120
    assert replacement["sourceEventSeqs"] == [1, 4, 105, 106]
    assert replacement["surfaceOp"] == {"startSeq": 4, "endSeq": 106}
    assert renumber_event("image/offload", {"targets": [{"seq": 7, "n": 9}]})["data"] == {
        "targets": [{"seq": 107, "n": 9}]
    }
    assert renumber_event("developer/message", {"headerSeq": 7})["data"] == {"headerSeq": 107}
    forked = renumber_event("tool/result", {"message": {"id": "forked-tool-result-call-7-20"}})
    assert forked["data"]["message"]["id"] == "forked-tool-result-call-7-120"
    for generation, through in ((4, 107), (3, 7)):
        delivery = renumber_event(DELIVERY, {"sessionFormatVersion": generation, "throughSeq": 7})
        assert delivery["data"]["throughSeq"] == through
