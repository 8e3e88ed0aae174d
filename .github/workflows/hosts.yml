name: Hosts

# The host releases about once a month and the Desktop app updates itself, so an incompatibility must show up here first.
on:
  schedule:
    - cron: "17 4 * * 1,4"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  live:
    strategy:
      fail-fast: false
      matrix:
        os: [windows-latest, macos-latest, ubuntu-latest]
        tag: [latest, next]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version-file: .python-version
      - uses: actions/setup-node@v7
        with:
          node-version: 26
      - name: Install the host from npm
        shell: bash
        env:
          TAG: ${{ matrix.tag }}
          SUFFIX: ${{ runner.os == 'Windows' && '.cmd' || '' }}
        run: |
          npm install --prefix "$RUNNER_TEMP/host" --no-audit --no-fund "@deepseek-ai/dsh@$TAG"
          echo "DSH_BIN=$RUNNER_TEMP/host/node_modules/.bin/dsh$SUFFIX" >> "$GITHUB_ENV"
      - run: python dev.py test tests/integration/hosts tests/e2e/live tests/integration/conversations tests/e2e/conversations tests/e2e/panel
