# `make tcb` counts the trusted code from the link maps. ARGS=--files lists each file.

# The monitor is a part of cordon. Linking that part alone, never to be run, shows what it holds.
$(BUILD)/host/monitor: $(BUILD)/host/libhost.a
	$(CC) -static-pie $(HOST_LDFLAGS) -Wl,-u,monitor_main,--defsym=main=monitor_main $< \
		-ljansson -lfdt -lxxhash -lcrypto -o $@

.PHONY: tcb
tcb:
	@+$(call prepare,,all $(BUILD)/host/monitor)
	@$(PYTHON) scripts/tcb.py $(BUILD)/host $(ARGS)
