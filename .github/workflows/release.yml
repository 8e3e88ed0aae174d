name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: write

jobs:
  bundle:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version-file: .python-version
      - run: python dev.py bundle
      - name: Attach the bundle to the tag's release
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          bundle="dist/dsh-custodian-${GITHUB_REF_NAME#v}.tgz"
          test -f "$bundle" # the tag must be the version
          gh release view "$GITHUB_REF_NAME" || gh release create "$GITHUB_REF_NAME" --verify-tag --notes "See CHANGELOG.md."
          gh release upload "$GITHUB_REF_NAME" "$bundle" --clobber
