# `cordon serve`, a client that serves E2B's API. See docs/e2b.md.

SERVE_SOURCES := $(sort $(shell find clients/serve -name '*.c'))
SERVE_NOTEBOOK := $(BUILD)/host/clients/serve/api/notebook_sources.o

$(SERVE_NOTEBOOK): clients/serve/api/notebook_sources.S apps/notebook/cells.py \
		$(wildcard apps/interpreter/*.py)
	@mkdir -p $(@D)
	$(CC) -c $< -o $@

$(BUILD)/cordon-serve: $(SERVE_SOURCES:%.c=$(BUILD)/host/%.o) $(SERVE_NOTEBOOK) \
		$(SHELL_LINK_SOURCES:%.c=$(BUILD)/host/%.o) $(BUILD)/host/libhost.a
	$(CC) -pie -pthread $(HOST_LDFLAGS) $^ -lmicrohttpd $(HOST_LIBS) -o $@

PROGRAMS += $(BUILD)/cordon-serve

# The tests run the server under ASan and UBSan. It finds cordon beside itself.
$(BUILD)/cordon-serve-sanitized: $(SERVE_SOURCES:%.c=$(BUILD)/sanitized/%.o) $(SERVE_NOTEBOOK) \
		$(BUILD)/sanitized/libhost.a
	$(CC) $(SANITIZERS) $^ -lmicrohttpd $(HOST_LIBS) -o $@

e2e-programs: $(BUILD)/cordon-serve-sanitized

# E2B's own packages, unchanged, and a WebSocket library.
E2B_PACKAGES := e2b@2.52.0 @e2b/code-interpreter@2.8.0 ws@8.18.0

$(BUILD)/e2b/installed: mk/serve.mk
	$(call npm_install,$(E2B_PACKAGES))

.PHONY: test-e2b test-e2b-load
test-e2b:
	@+$(call prepare,test,all $(BUILD)/cordon-serve-sanitized $(BUILD)/e2b/installed)
	$(PYTHON) tests/run.py tests/e2e/serve/with_e2b.py -m 'not slow' $(ARGS)

test-e2b-load:
	@+$(call prepare,test,all $(BUILD)/e2b/installed)
	$(PYTHON) tests/run.py tests/e2e/serve/with_e2b.py -m slow -n0 -s $(ARGS)

bench-programs: $(BUILD)/e2b/installed
