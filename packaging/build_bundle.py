"""Build the bundle for every system: `python dev.py bundle [DIRECTORY]` writes DIRECTORY/dsh-custodian-VERSION.tgz.

uv downloads the wheels, and rejects any whose hash is not in requirements.txt. To upgrade them:

    uv pip compile --upgrade --no-deps --generate-hashes --no-header --no-annotate pyproject.toml \
        -o packaging/requirements.txt
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from dsh_custodian import __version__
from dsh_custodian.installer import bundle
from dsh_custodian.installer.bundle import Library

REPOSITORY_ROOT = Path(__file__).resolve().parent.parent
REQUIREMENTS_FILE = REPOSITORY_ROOT / "packaging" / "requirements.txt"
MAX_BUNDLE_BYTES = 16_000_000

PYTHON_VERSIONS = ("3.12", "3.13", "3.14", "3.15")
# The name that uv uses for each value of `archive_main.get_platform_name`.
UV_PLATFORMS = {
    "win-amd64": "x86_64-pc-windows-msvc",
    "win-arm64": "aarch64-pc-windows-msvc",
    "darwin-arm64": "aarch64-apple-darwin",
    "darwin-x86_64": "x86_64-apple-darwin",
    "linux-x86_64": "x86_64-manylinux2014",
    "linux-aarch64": "aarch64-manylinux2014",
}


def download_libraries(platform: str, python_version: str) -> list[Library]:
    with tempfile.TemporaryDirectory() as target_directory:
        command = [sys.executable, "-m", "uv", "pip", "install", "--quiet", "--python", sys.executable]
        command += ["--python-platform", UV_PLATFORMS[platform], "--python-version", python_version]
        command += ["--target", target_directory]
        command += ["--no-deps", "--only-binary", ":all:", "--require-hashes", "--requirement", str(REQUIREMENTS_FILE)]
        subprocess.run(command, check=True)
        return [bundle.read_library(name, [target_directory]) for name in bundle.LIBRARY_NAMES]


def build_bundle(output_directory: Path) -> Path:
    libraries_by_platform: dict[str, list[Library]] = {platform: [] for platform in UV_PLATFORMS}
    for platform in UV_PLATFORMS:
        for python_version in PYTHON_VERSIONS:
            libraries_by_platform[platform] += download_libraries(platform, python_version)

    files = bundle.collect_from_libraries(libraries_by_platform)
    for name in ("README.md", "README.zh.md"):
        files[name] = (REPOSITORY_ROOT / name).read_bytes()
    content = bundle.build_tarball(files)
    if len(content) > MAX_BUNDLE_BYTES:
        sys.exit(f"The bundle has {len(content):,} bytes, over the limit of {MAX_BUNDLE_BYTES:,}. Drop a version.")

    tarball = output_directory / f"dsh-custodian-{__version__}.tgz"
    output_directory.mkdir(parents=True, exist_ok=True)
    tarball.write_bytes(content)
    return tarball


if __name__ == "__main__":
    tarball_path = build_bundle(Path(sys.argv[1]) if sys.argv[1:] else REPOSITORY_ROOT / "dist")
    print(f"Wrote {tarball_path} ({tarball_path.stat().st_size / 1e6:.1f} MB)")
