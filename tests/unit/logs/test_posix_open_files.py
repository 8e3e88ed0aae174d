"""Reading a log leaves no file open, since Windows could not replace or delete it."""

import gc

import psutil

from dsh_custodian.logs.validator import LogStatus, validate_log
from support.any_format import Log


def test_validation_of_a_corrupt_log_closes_it_without_a_garbage_collection(tmp_path):
    log = Log(tmp_path / "home", "one").add_text_turn("one").add_text_turn("two")
    del log.rows[3:9]
    log.save()

    gc.disable()
    try:
        status = validate_log(str(log.path)).status
        open_paths = [file.path for file in psutil.Process().open_files()]
    finally:
        gc.enable()

    assert status == LogStatus.CORRUPT
    assert str(log.path.resolve()) not in open_paths
