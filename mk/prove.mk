# `make prove`, or `make prove ARGS=virtq`. See docs/proofs.md.

PROVE = scripts/debian-13-package cbmc $(BUILD)/cbmc && \
	$(PYTHON) tests/proofs/runner/prove.py --jobs $${JOBS:-$$(nproc)}

.PHONY: prove prove-quick
prove:
	@+$(call prepare,prove,$(BUILD)/host/monitor)
	@$(PROVE) $(ARGS)

prove-quick:
	@scripts/install-packages build prove
	@$(PROVE) --quick --no-mutants $(ARGS)
