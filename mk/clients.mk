# Clients of the cordon program, which lie beside it. See docs/containers.md and docs/mcp.md.

client_objects = $(patsubst %.c,$(BUILD)/host/%.o,$(sort $(wildcard clients/$(1)/*.c)))

# The client's side of cordon:shell's protocol. A program links $(call client_objects,c/shell).
SHELL_LINK_SOURCES := $(sort $(wildcard clients/c/shell/*.c))

$(BUILD)/generated/version.h: cli/main.c
	@mkdir -p $(@D)
	grep '^#define VERSION ' $< >$@

$(BUILD)/host/clients/oci/main.o $(BUILD)/host/clients/mcp/server.o: $(BUILD)/generated/version.h

$(BUILD)/cordon-oci: $(call client_objects,oci) $(BUILD)/host/libhost.a
	$(CC) -pie $(HOST_LDFLAGS) $^ $(HOST_LIBS) -o $@

$(BUILD)/cordon-mcp: $(foreach part,mcp mcp/shell c/shell,$(call client_objects,$(part))) \
		$(BUILD)/host/libhost.a $(BUILD)/libcordon.a
	$(CC) -pie -pthread $(HOST_LDFLAGS) $^ $(HOST_LIBS) -o $@

$(BUILD)/sanitized/libhost.a: $(BUILD)/sanitized/clients/mcp/output.o \
	$(SHELL_LINK_SOURCES:%.c=$(BUILD)/sanitized/%.o)
$(BUILD)/fuzz/libhost.a: $(SHELL_LINK_SOURCES:%.c=$(BUILD)/fuzz/objects/%.o)

PROGRAMS += $(BUILD)/cordon-oci $(BUILD)/cordon-mcp
PATH_PROGRAMS += $(BUILD)/cordon-oci

.PHONY: test-containerd test-mcp-sdk
test-containerd:
	@+$(call prepare,test containerd,all)
	$(if $(filter 0,$(shell id -u)),,sudo) tests/private-node $(PYTHON) -B tests/run.py -n0 \
		tests/e2e/clients/with_containerd.py tests/e2e/clients/with_cgroups.py $(ARGS)

# The official TypeScript SDK, in both of its lines.
MCP_SDK := @modelcontextprotocol/sdk@1.32.3 @modelcontextprotocol/client@2.6.0

$(BUILD)/mcp-sdk/installed: mk/clients.mk
	$(call npm_install,$(MCP_SDK))

test-mcp-sdk:
	@+$(call prepare,test,all $(BUILD)/mcp-sdk/installed)
	$(PYTHON) tests/run.py tests/e2e/clients/with_mcp_sdk.py $(ARGS)
