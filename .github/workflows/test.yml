name: test

on: [push, pull_request]

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        stage: [lint, unit, e2e]
    container:
      image: debian:12
      options: --privileged --init  # the tests make namespaces and TUN devices
    steps:
      - run: apt-get update -qq && apt-get install -qq --no-install-recommends ca-certificates git
      - uses: actions/checkout@v4
      - run: git config --global --add safe.directory "$PWD"
      - run: tests/run.sh ${{ matrix.stage }}
