import pytest

from dsh_custodian.platform.process_info import Role, classify_arguments

RUNNER_SCRIPT = r"C:\app\node_modules\@deepseek-ai\dsh-subprocess-local\lib\runner.js"
SDK_RUNTIME = r"C:\site\deepseek-harness-sdk-runtime-win-x64.exe"


@pytest.mark.parametrize(
    ("arguments", "expected_role"),
    [
        (["DeepSeek Harness.exe", RUNNER_SCRIPT, "--", "pwsh.exe"], Role.RUNNER),
        (["我的助手.exe", RUNNER_SCRIPT.upper(), "--", "pwsh.exe"], Role.RUNNER),
        (["node.exe", RUNNER_SCRIPT, "--", "pwsh.exe", "-Command", "dir"], Role.RUNNER),
        ([SDK_RUNTIME, "--", "pwsh.exe"], Role.BARE_RUNNER),
        ([SDK_RUNTIME, "--profile", "sdk"], Role.HOST),
        (["node", "/usr/local/bin/dsh", "web"], Role.HOST),
        (["node.exe", "--no-warnings", r"C:\npm\\node_modules\@deepseek-ai\dsh\lib\bin.js"], Role.HOST),
        (["python", "/home/me/bin/dsh-custodian", "worker"], Role.WORKER),
        (["python.exe", "-X", "utf8", r"C:\cache\dsh-custodian.pyz", "worker"], Role.WORKER),
        (["dsh-custodian.exe", "worker"], Role.WORKER),
        (["node.exe", "app.js", RUNNER_SCRIPT, "--", "x"], None),
        (["node.exe", RUNNER_SCRIPT, "x", "y"], None),
        (["node.exe", r"C:\not-dsh-subprocess-local\lib\runner.js", "--", "x"], None),
        (["pwsh.exe", "-Command", f"node {RUNNER_SCRIPT} -- x"], None),
        (["celery", "worker"], None),
        (["node"], None),
        ([], None),
    ],
)
def test_classify_arguments_matches_by_position_only(arguments, expected_role):
    assert classify_arguments(arguments) is expected_role
