# Targets that run something. docs/testing.md describes them.

PYTHON := /usr/bin/python3

# $(call prepare,GROUPS,TARGETS) installs missing packages, and only then builds, on every core.
prepare = scripts/install-packages build $(1) && \
	$(MAKE) -s $(if $(filter -j%,$(MAKEFLAGS)),,-j$${JOBS:-$$(nproc)}) $(2)

.PHONY: demo lint conformance

demo:
	@+$(call prepare,,all)
	$(BUILD)/cordon run examples/csv-summary/cordon.yaml <examples/csv-summary/sales.csv

# Some sources include generated headers, so the build comes first.
lint:
	@+$(call prepare,lint,all)
	@HOST_CFLAGS='$(HOST_CFLAGS)' GUEST_CFLAGS='$(GUEST_CFLAGS)' LINUX_CFLAGS='$(LINUX_CFLAGS)' \
		scripts/lint $(FILES)

# Each suite runs even if an earlier one falls short.
SUITES := cpython stress_ng gnu_coreutils

conformance:
	@+$(call prepare,conformance $(if $(filter --svm,$(ARGS)),svm),all)
	@status=0; for suite in $(SUITES); do \
		$(PYTHON) tests/conformance/$$suite.py $(ARGS) || status=1; \
	done; exit $$status
