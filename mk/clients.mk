# Clients of the cordon program, which lie beside it. See docs/containers.md and docs/mcp.md.

client_objects = $(patsubst %.c,$(BUILD)/host/%.o,$(sort $(wildcard clients/$(1)/*.c)))

$(BUILD)/generated/version.h: cli/main.c
	@mkdir -p $(@D)
	grep '^#define VERSION ' $< >$@

$(BUILD)/host/clients/oci/main.o: $(BUILD)/generated/version.h

$(BUILD)/cordon-oci: $(call client_objects,oci) $(BUILD)/host/libhost.a
	$(CC) -pie $(HOST_LDFLAGS) $^ $(HOST_LIBS) -o $@

PROGRAMS += $(BUILD)/cordon-oci
PATH_PROGRAMS += $(BUILD)/cordon-oci

.PHONY: test-containerd
test-containerd:
	@+$(call prepare,test containerd,all)
	$(if $(filter 0,$(shell id -u)),,sudo) $(PYTHON) -B -m pytest -q tests/e2e/with_containerd.py $(ARGS)
