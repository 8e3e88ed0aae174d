"""Reproduces the corruption that dsh-agent-manager and failing disks cause."""

import json
import shutil

from support.homes import LEAD, encode_line, split_frames

TIMESTAMP = "2026-08-01T10-20-30-400Z"


def remove_as_legacy_plugin(home, label, *, descendants=(), keep_files=False, stamp=TIMESTAMP):
    """Retire `label`, rewriting the log as one frame that ends in a blank line. The cache is not updated."""
    child = home.ids[label]
    backup = home.backups / stamp / LEAD
    backup.mkdir(parents=True)
    shutil.copy(home.get_log_path(), backup)
    lines = [_retire_record(text, child) for text in home.read_lines() if text.strip()]
    home.write([b"".join(lines) + b"\n"])
    for removed in [] if keep_files else [label, *descendants]:
        (home.trash / stamp).mkdir(parents=True, exist_ok=True)
        shutil.move(home.get_directory(removed), home.trash / stamp)


def _retire_record(text, child):
    event = json.loads(text)
    if event["type"] == "subagent/catalog" and event["data"]["childId"] == child:
        fields = {"subagentId": child}
    elif event["type"] == "team/member" and event["data"]["member"]["id"] == child:
        fields = {"memberId": child, "memberName": event["data"]["member"]["name"]}
    else:
        return text
    data = {"originalType": event["type"], **fields}
    return encode_line(
        {"type": "agent-manager/retired", "seq": event["seq"], "time": event["time"], "ignorable": True, "data": data}
    )


def flip_byte(log, frame_number, offset):
    """Corrupt one byte of one frame of the log at this path."""
    frames = [bytearray(frame) for frame in split_frames(log.read_bytes())]
    frames[frame_number][offset] ^= 0x55
    log.write_bytes(b"".join(frames))


def back_up_log(home, log, stamp=TIMESTAMP):
    """Copy the log at this path to where backups are kept."""
    copy = home.backups / stamp / log.parent.name / log.name
    copy.parent.mkdir(parents=True)
    shutil.copy(log, copy)
    return copy
