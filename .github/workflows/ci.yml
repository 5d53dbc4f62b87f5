name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  ci:
    runs-on: ubuntu-24.04
    # Without /dev/kvm every test runs in the emulated SVM rig, which is far slower.
    timeout-minutes: 360
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
          fetch-depth: 0 # the test of upgrades builds the last release

      # The tests make namespaces and mounts, so the container is privileged. That also gives it
      # the runner's /dev/kvm, if there is one. --init reaps the processes that tests orphan.
      - name: Run .ci/run in Debian 12
        run: |
          ls -l /dev/kvm || echo "This runner has no /dev/kvm."
          docker run --rm --init --privileged --volume "$PWD:/source:ro" debian:12 \
            sh -ec 'cp -R /source /cordon; exec /cordon/.ci/run'
