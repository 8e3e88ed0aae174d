import pytest

from dsh_custodian.home import patches
from support.profiles import add_bundle, make_profile, read_files, read_manifest, run_host_command

JANITOR_ROW = "- id: shell-janitor\n  config:\n    idleMinutes: 9\n"
OWN_ROW = "- id: dsh-custodian\n  config:\n    idleMinutes: 9\n"


@pytest.fixture
def directory(root):
    directory = make_profile(root)
    add_bundle(directory, "cg-shell-janitor", row="shell-janitor")
    return directory


def read_plugin_config(directory):
    rows = [row for row in patches.read_patches(directory / "cordis.patch.yml") if row.get("id") == "dsh-custodian"]
    return rows[-1]["config"] if rows else None


def test_both_legacy_plugins_are_disabled_and_kept(directory, command):
    add_bundle(directory, "@someone/dsh-agent-manager")
    theirs = read_files(directory / "node_modules")
    markers = command("install")
    assert "Switched off dsh-agent-manager" in markers
    assert "Switched off cg-shell-janitor" in markers
    assert read_manifest(directory)["dsh"]["profile"]["bundles"][2:] == ["dsh-custodian"]
    assert len(read_manifest(directory)["dependencies"]) == 3
    assert "Switched off" not in command("install")
    assert "cg-shell-janitor is switched off. To use it again" in command("uninstall")
    assert read_files(directory / "node_modules") == theirs


def test_row_written_manually_is_disabled(root, command):
    patch = make_profile(root) / "cordis.patch.yml"
    own = "- insert:\n    - id: am\n      name: ./plugins/dsh-agent-manager/index.js\n"
    patch.write_bytes(own.encode())
    assert "Switched off dsh-agent-manager" in command("install")
    command("install")
    assert patch.read_text() == own + "- id: am\n  disabled: true\n"


def test_row_in_the_homes_patch_is_reported(root, command):
    make_profile(root)
    (root / "cordis.patch.yml").write_text("- insert: [{id: am, name: dsh-agent-manager}]\n")
    assert "dsh-agent-manager is still on" in command("install")
    assert command("status", "--json")["profiles"][0]["conflicts"] == ["dsh-agent-manager"]


def test_valid_settings_are_migrated_and_invalid_ones_reported(directory, command):
    config = "{dryRun: true, idleMinutes: 9, intervalSeconds: 5, enabled: !!js 'true', colour: red}"
    (directory / "cordis.patch.yml").write_text(f"- id: shell-janitor\n  config: {config}\n")
    [result] = command("install", "--json")["profiles"]
    assert result["carried_over"] == read_plugin_config(directory) == {"dryRun": True, "idleMinutes": 9}
    assert len(result["not_carried_over"]) == 3
    for key, reason in zip(("intervalSeconds", "enabled", "colour"), result["not_carried_over"], strict=True):
        assert key in reason


def test_settings_are_found_in_the_bundle_itself_and_in_the_homes_patch(root, command):
    for name in ("sdk", "web"):
        add_bundle(
            make_profile(root, name), "cg-shell-janitor", row=name, config={"intervalSeconds": 60, "dryRun": False}
        )
    (root / "cordis.patch.yml").write_text("- id: web\n  config: {idleMinutes: 2}\n")
    command("install")
    assert read_plugin_config(make_profile(root, "sdk")) == {"intervalSeconds": 60}
    assert read_plugin_config(make_profile(root, "web")) == {"idleMinutes": 2}


def test_existing_settings_take_precedence_over_legacy_settings(directory, command):
    own = "- id: dsh-custodian\n  config: {idleMinutes: 3, python: !!js process.env.PY}\n"
    (directory / "cordis.patch.yml").write_bytes((JANITOR_ROW + own).encode())
    assert "already has settings" in command("install")
    assert (directory / "cordis.patch.yml").read_text() == JANITOR_ROW + own


def test_settings_reset_later_are_not_migrated_again(directory, command):
    (directory / "cordis.patch.yml").write_text(JANITOR_ROW)
    command("install")
    (directory / "cordis.patch.yml").write_text(JANITOR_ROW)
    command("install")
    assert read_plugin_config(directory) is None


@pytest.mark.host
@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("# mine\n[]\n", "# mine\n" + OWN_ROW),
        ("[ ] # mine", OWN_ROW.rstrip() + " # mine"),
        ("--- []\n", "--- \n" + OWN_ROW),
        ("[{id: x}, ]\n", '[{id: x}, {"id": "dsh-custodian", "config": {"idleMinutes": 9}}, ]\n'),
        ("- id: x  # 注释", "- id: x  # 注释\n" + OWN_ROW),
        ("---\n- id: x\n...\n", "---\n- id: x\n" + OWN_ROW + "...\n"),
        ("  - id: x\n", "  - id: x\n  - id: dsh-custodian\n    config:\n      idleMinutes: 9\n"),
        (
            '\ufeff# 我的\r\n-   id: x\r\n    disabled: !!js "!ctx"\r\n# end\r\n',
            '\ufeff# 我的\r\n-   id: x\r\n    disabled: !!js "!ctx"\r\n# end\r\n' + OWN_ROW.replace("\n", "\r\n"),
        ),
    ],
)
def test_patch_file_keeps_its_bytes_and_the_host_reads_the_addition(root, command, before, after):
    directory = make_profile(root)
    add_bundle(directory, "cg-shell-janitor", config={"idleMinutes": 9})
    (directory / "cordis.patch.yml").write_bytes(before.encode())
    command("install")
    assert (directory / "cordis.patch.yml").read_bytes().decode() == after
    assert "name: dsh-custodian\n  config:\n    idleMinutes: 9" in run_host_command(
        root, "--profile", "sdk", "--dump-config"
    )
