"""Writes files as the host stores them, and measures a home without the product."""

import hashlib
import os
import random
import time

from support.homes import LEAD


def compute_size(root):
    """Return the total size of the files below `root`, counting hard links once, without our summary cache."""
    sizes = {}
    for path in root.rglob("*"):
        if path.is_file() and path.name != "summaries.sqlite":
            status = path.lstat()
            sizes[status.st_dev, status.st_ino] = status.st_size
    return sum(sizes.values())


def write_random_file(path, size=100_000, hours_old=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(random.Random(path.name).randbytes(size))
    timestamp = time.time() - hours_old * 3600
    os.utime(path, (timestamp, timestamp))
    return path


def store_image(home, seed, area="objects", hours_old=0):
    content = random.Random(seed).randbytes(100_000)
    digest = hashlib.sha256(content).hexdigest()
    path = home.root / "attachments" / "v1" / area / digest[:2] / digest
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    timestamp = time.time() - hours_old * 3600
    os.utime(path, (timestamp, timestamp))
    path.chmod(0o400)
    return path


def store_upload(home, seed, hours_old=0):
    """Store an uploaded file, and return the path under which the model reads it."""
    stored = store_image(home, seed, "file-objects", hours_old)
    alias = home.root / "attachments" / "v1" / "files" / stored.parent.name / stored.name / "报告.pdf"
    alias.parent.mkdir(parents=True)
    os.link(stored, alias)
    return alias


def add_reference(home, image, session=LEAD):
    home.append("plugin:test/note", {"attachmentId": f"sha256:{image.name}"}, session, ignorable=True)


def corrupt_log(log):
    data = bytearray(log.read_bytes())
    middle = len(data) // 2
    data[middle : middle + 16] = bytes(255 - byte for byte in data[middle : middle + 16])
    log.write_bytes(data)


def list_backup_names(home, session=LEAD):
    """Return the names of the backups that hold this session."""
    return sorted(copy.parent.name for copy in home.backups.glob(f"*/{home.ids.get(session, session)}"))


def populate_home(home):
    """Add files of every category, and return those that must survive a plain `clean`."""
    referenced, trashed = store_image(home, 1), store_image(home, 2)
    add_reference(home, referenced)
    add_reference(home, trashed, "peer")
    home.remove("peer")
    store_image(home, 3)
    store_upload(home, 4)
    write_random_file(home.root / "attachments" / "v1" / "tmp" / "upload")
    write_random_file(home.root / "cache" / "attachments" / "request-images" / "ab" / "abc")
    write_random_file(home.get_directory("outer") / "session.migration.0123.jsonl.zstd.tmp")
    old_log = home.get_directory("inner") / "session.v3.jsonl.zstd"
    old_log.write_bytes(home.get_log_path("inner").read_bytes())
    os.utime(old_log, (1, 1))
    runtime = write_random_file(home.root / "dsh-runtimes" / "python" / "python")
    os.link(runtime, runtime.with_name("python3"))
    return [referenced, trashed, old_log, runtime, write_random_file(home.root / "cache" / "somebody-elses")]
