# What cordon-check carries for its attempts on the live features: one more hostile guest, and this
# build's C library and Python package. An installed cordon need not have either.

$(BUILD)/check/live.elf: check/guests/live_main.c check/guests/false_shell.c check/guests/live.h \
		apps/shell/protocol.h guest/abi/export.h guest/abi/net.h
	@mkdir -p $(@D)
	$(CC) $(HOST_CFLAGS) -O1 -static -s $(filter %.c,$^) -o $@

$(BUILD)/check/python.zip: scripts/zip.py $(sort $(wildcard clients/python/cordon/*.py))
	@mkdir -p $(@D)
	$(PYTHON) -B scripts/zip.py $@ clients/python $(filter clients/%,$^)

$(BUILD)/check/live_embedded.o: check/live/embedded.S check/embed.inc check/live/victim.py \
		$(BUILD)/check/live.elf $(BUILD)/check/python.zip
	$(CC) -Wa,-I$(@D) -c $< -o $@

$(BUILD)/cordon-check: $(BUILD)/check/live_embedded.o $(BUILD)/libcordon.a
