import json

from dsh_custodian.platform.process_control import get_boot_id
from dsh_custodian.processes.origin_cache import OriginCache, get_janitor_directory, load_cache, update_cache
from dsh_custodian.processes.snapshot import Origin

EMPTY_CACHE = OriginCache(set(), {})
# An id that comes from an environment can hold a lone surrogate.
CACHE = OriginCache(
    {(1, 2)}, {(3, 4): Origin((1, 2), "s\udc80", "descent", "c"), (5, 6): Origin(None, None, "descent")}
)


def test_cache_is_written_and_read_in_the_released_format(home):
    update_cache(home, EMPTY_CACHE, CACHE)

    assert json.loads((get_janitor_directory(home) / "memory.json").read_bytes()) == {
        "boot": get_boot_id(),
        "hosts": [[1, 2]],
        "origins": [[[3, 4], [1, 2], "s\udc80"], [[5, 6], None, None]],
        "commands": [[[3, 4], "c"]],
    }
    assert load_cache(home) == CACHE


def test_cache_from_another_boot_is_ignored(home):
    update_cache(home, EMPTY_CACHE, CACHE)
    path = get_janitor_directory(home) / "memory.json"
    path.write_text(json.dumps(json.loads(path.read_bytes()) | {"boot": "another"}))

    assert load_cache(home) == EMPTY_CACHE
