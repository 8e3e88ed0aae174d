import json
import subprocess
from pathlib import Path

from dsh_custodian.text import format_size

MODULE = Path(__file__).parents[3] / "plugin" / "client" / "size.ts"
# Unit boundaries, and ties that Python rounds to the even digit: 1280 B is 1.25 KB, and 102,912 B is 100.5 KB.
BYTE_COUNTS = [0, 999, 1000, 1280, 1792, 94_003, 102_399, 102_912, 1_023_999, 1_024_000, 10**9, 10**13]


def test_client_formats_sizes_like_the_command_line():
    script = f"import {{ formatSize }} from {json.dumps(MODULE.as_uri())}\n"
    script += f"for (const byteCount of {BYTE_COUNTS}) console.log(formatSize(byteCount))"
    output = subprocess.check_output(["node", "--input-type=module"], input=script, text=True)
    assert output.splitlines() == [format_size(byte_count) for byte_count in BYTE_COUNTS]
