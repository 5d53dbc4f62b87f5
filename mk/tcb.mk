# `make tcb` counts the trusted code from the link maps. ARGS=--files lists each file.

# The monitor and the file helper are parts of cordon. Linking one alone, never to be run, shows
# what it holds.
TCB_PARTS := $(BUILD)/host/monitor $(BUILD)/host/files-helper
$(BUILD)/host/monitor: PART_MAIN := monitor_main
$(BUILD)/host/files-helper: PART_MAIN := files_helper_main
$(TCB_PARTS): $(BUILD)/host/libhost.a
	$(CC) -static-pie $(HOST_LDFLAGS) -Wl,-u,$(PART_MAIN),--defsym=main=$(PART_MAIN) $< \
		-ljansson -lfdt -lsodium -lxxhash $(STATIC_CRYPTO) -o $@

.PHONY: tcb
tcb:
	@+$(call prepare,,all $(TCB_PARTS))
	@$(PYTHON) scripts/tcb.py $(BUILD)/host $(ARGS)
