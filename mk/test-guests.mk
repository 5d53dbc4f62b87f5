# A small ring-3 kernel that the monitor's tests run through the spec's `kernel` key.

PROBE_SOURCES := $(sort $(wildcard tests/guests/*.[cS]))

$(BUILD)/tests/probe.elf: $(PROBE_SOURCES) $(wildcard tests/guests/*.h) tests/guests/probe.ld \
		guest/abi/machine.h guest/abi/x86_64/boot.h
	@mkdir -p $(@D)
	$(CC) $(COMMON_CFLAGS) -O1 -ffreestanding -fPIE -fno-stack-protector -mgeneral-regs-only \
		-fno-asynchronous-unwind-tables -fvisibility=hidden -static -no-pie $(GUEST_LDFLAGS) \
		-Wl,--no-relax -T tests/guests/probe.ld $(PROBE_SOURCES) -o $@

e2e-programs: $(BUILD)/tests/probe.elf
