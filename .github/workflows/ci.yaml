name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: rustup default 1.95.0 && rustup component add clippy rustfmt
      - uses: Swatinem/rust-cache@v2
      - uses: mamba-org/setup-micromamba@v2
      - name: Drop the runner's Helm and kubectl, so that the pinned ones are used
        run: for program in helm kubectl; do sudo rm -f "$(command -v "$program")"; done
      - run: .ci/run
      - name: Check advisories, which needs the network
        run: '"$(target/debug/aks-sandbox which cargo-deny)" --locked check advisories'
