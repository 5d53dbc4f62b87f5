# cordon-check, with its two hostile guests and this build's line counts inside it.

CHECK := $(BUILD)/check
PROBE_CORE := check/guests/probe.c $(addprefix check/guests/x86_64/,cpu.c start.S)
CHECK_KERNEL_SOURCES := $(addprefix check/guests/,kernel_main.c cpus.c x86_64/attempts.c) \
	$(PROBE_CORE)

$(CHECK)/kernel.elf: $(CHECK_KERNEL_SOURCES) check/guests/marks.h check/guests/probe.h \
		check/guests/probe.ld check/guests/x86_64/cpu.h guest/abi/machine.h guest/abi/x86_64/boot.h
	@mkdir -p $(@D)
	$(CC) $(COMMON_CFLAGS) -O1 -ffreestanding -fPIE -fno-stack-protector -mgeneral-regs-only \
		-fno-asynchronous-unwind-tables -fvisibility=hidden -static -no-pie $(GUEST_LDFLAGS) \
		-Wl,--no-relax -T check/guests/probe.ld $(CHECK_KERNEL_SOURCES) -o $@

$(CHECK)/program.elf: check/guests/program_main.c
	@mkdir -p $(@D)
	$(CC) $(HOST_CFLAGS) -O1 -static -s -MMD -MP $< -o $@

# A count over its budget fails `make tcb` and claim 3, and not the build.
$(CHECK)/tcb.txt: scripts/tcb.py $(BUILD)/host/monitor $(BUILD)/host/files-helper \
		$(BUILD)/cordon $(addprefix $(BUILD)/cordon-,gateway broker courier audit)
	@mkdir -p $(@D)
	$(PYTHON) scripts/tcb.py $(BUILD)/host >$@ 2>$@.err || \
		grep -q 'over the budget' $@.err || ! cat $@.err

$(CHECK)/embedded.o: check/embedded.S check/embed.inc \
		$(addprefix $(CHECK)/,kernel.elf program.elf tcb.txt)
	$(CC) -Wa,-I$(CHECK) -c $< -o $@

$(BUILD)/cordon-check: $(BUILD)/host/check/main.o $(CHECK)/embedded.o $(BUILD)/host/libhost.a
	$(CC) -pie $(HOST_LDFLAGS) $^ $(HOST_LIBS) -o $@

PROGRAMS += $(BUILD)/cordon-check

.PHONY: check-mutants
check-mutants:
	@+$(call prepare,test,all)
	$(PYTHON) -m pytest -q tests/e2e/boundary/test_check_mutants.py $(ARGS)
