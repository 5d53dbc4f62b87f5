# A small ring-3 kernel that the monitor's tests run through the spec's `kernel` key.

PROBE_SOURCES := $(sort $(wildcard tests/guests/*.c tests/guests/x86_64/*.c)) \
	check/guests/cpus.c $(PROBE_CORE)

$(BUILD)/tests/probe.elf: $(PROBE_SOURCES) check/guests/probe.h check/guests/probe.ld \
		guest/abi/machine.h guest/abi/x86_64/boot.h
	@mkdir -p $(@D)
	$(CC) $(COMMON_CFLAGS) -O1 -ffreestanding -fPIE -fno-stack-protector -mgeneral-regs-only \
		-fno-asynchronous-unwind-tables -fvisibility=hidden -static -no-pie $(GUEST_LDFLAGS) \
		-Wl,--no-relax -T check/guests/probe.ld $(PROBE_SOURCES) -o $@

e2e-programs: $(BUILD)/tests/probe.elf

# cordon, and so its monitor, under ASan and UBSan: as it is, and with two bounds checks taken out.
RIG := $(BUILD)/sanitized

$(RIG)/unchecked/ram.c: GUARD := range-of-ram
$(RIG)/unchecked/virtq.c: GUARD := head-in-range
$(RIG)/unchecked/%.c: devices/%.c
	@mkdir -p $(@D)
	sed 's|/\* Guard: $(GUARD) \*/|if (0)|' $< >$@
	@! cmp -s $< $@ || ! echo "$< no longer marks the guard $(GUARD)" >&2

$(RIG)/unchecked/%.o: $(RIG)/unchecked/%.c
	$(CC) $(HOST_CFLAGS) $(SANITIZERS) -w -MMD -MP -c $< -o $@

$(RIG)/unchecked/cordon: $(RIG)/unchecked/ram.o $(RIG)/unchecked/virtq.o
$(RIG)/cordon $(RIG)/unchecked/cordon: $(RIG)/cli/main.o $(RIG)/tests/sanitized/rig.o $(RIG)/libhost.a
	$(CC) $(SANITIZERS) -Wl,--as-needed,--wrap=jail_enter,--wrap=virtio_hand_over \
		$(filter %.o,$^) $(filter %.a,$^) $(HOST_LIBS) -o $@
	ln -sfr $(BUILD)/cordon-gateway $(BUILD)/cordon-broker $(@D)

e2e-programs: $(RIG)/cordon $(RIG)/unchecked/cordon
