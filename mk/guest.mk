# The guest kernel: freestanding, and without vector instructions so that it never has to save the
# application's. It holds no path or time, so that any two clean builds give the same bytes.

GUEST_CFLAGS := $(COMMON_CFLAGS) -I$(BUILD)/generated -ffreestanding -fbuiltin -mgeneral-regs-only
GUEST_CODEGEN := -O2 -g -fPIE -fvisibility=hidden -mno-red-zone -fno-stack-protector \
	-fno-strict-aliasing -fno-asynchronous-unwind-tables -fcf-protection=none \
	-fno-delete-null-pointer-checks -U_FORTIFY_SOURCE -falign-functions=1 -falign-loops=1 \
	-ffunction-sections -fdata-sections -Wframe-larger-than=9000

# Neither compiler may turn the loops that implement the string functions into calls to them.
ifndef CC_IS_CLANG
GUEST_CODEGEN += -fno-tree-loop-distribute-patterns -falign-jumps=1
else
$(BUILD)/guest/lib/string.c.o: GUEST_CODEGEN += -fno-builtin
endif

GUEST_LDFLAGS := -nostdlib -Wl,--build-id=none,-z,noexecstack,-z,max-page-size=4096 \
	-Wl,--no-warn-rwx-segments

GUEST_SOURCES := $(sort $(shell find guest -name '*.[cS]' ! -path 'guest/vdso/*'))
GUEST_OBJECTS := $(patsubst %,$(BUILD)/%.o,$(GUEST_SOURCES))

# The host loads and hashes the kernel at every start, so code that seldom runs is compiled small.
GUEST_SELDOM := fs/synthetic/% fs/calls/aio.c fs/calls/xattr.c fs/export% fs/lock.c fs/notify.c \
	fs/rebind.c ipc/mqueue.c ipc/sysv/% ipc/tty% kernel/trace.c net/census.c net/interfaces.c \
	net/netlink.c net/options.c proc/capabilities.c proc/credentials.c proc/linger.c proc/prctl.c \
	proc/ptrace% proc/scheduling_calls.c proc/screen.c proc/timers.c x86_64/ptrace.c x86_64/watch.c \
	kernel/vcpu.c
$(patsubst %,$(BUILD)/%.o,$(filter $(addprefix guest/,$(GUEST_SELDOM)),$(GUEST_SOURCES))): \
	GUEST_CODEGEN += -Os

$(BUILD)/guest/%.o: guest/%
	@mkdir -p $(@D)
	$(CC) $(GUEST_CFLAGS) $(GUEST_CODEGEN) -MMD -MP -c $< -o $@

$(BUILD)/guest/%.ld: guest/%.ld
	@mkdir -p $(@D)
	$(CC) -E -P -x assembler-with-cpp -I. -MMD -MP -MT $@ -MF $@.d $< -o $@

$(BUILD)/guest/vdso.so: guest/vdso/vdso.c $(BUILD)/guest/vdso/vdso.ld
	$(CC) $(GUEST_CFLAGS) -O2 -fPIC -fno-stack-protector -fno-asynchronous-unwind-tables -s \
		-shared $(GUEST_LDFLAGS) -Wl,-soname=linux-vdso.so.1,--hash-style=both \
		-MMD -MP -T $(word 2,$^) $< -o $@

$(BUILD)/guest/x86_64/tables.S.o: $(BUILD)/guest/vdso.so
$(BUILD)/guest/x86_64/tables.S.o: GUEST_CFLAGS += -DVDSO_FILE='"$(BUILD)/guest/vdso.so"'

$(BUILD)/generated/syscall_names.h:
	@mkdir -p $(@D)
	$(CC) -E -dM -include asm/unistd.h -x c /dev/null | awk '$$2 ~ /^__NR_/ { \
		names[$$3] = substr($$2, 6); if ($$3 > last) last = $$3 } \
		END { for (i = 0; i <= last; i++) print "\"" names[i] "\\0\"" }' > $@

$(BUILD)/guest/kernel/syscall.c.o: $(BUILD)/generated/syscall_names.h

# The copy with symbols is for a debugger; images get the stripped one.
$(BUILD)/guest/kernel.elf: $(GUEST_OBJECTS) $(BUILD)/guest/x86_64/kernel.ld
	$(CC) -static -no-pie $(GUEST_LDFLAGS) -Wl,--gc-sections,--no-relax -T $(lastword $^) $(GUEST_OBJECTS) -o $@

$(BUILD)/cordon-guest.elf: $(BUILD)/guest/kernel.elf
	objcopy --strip-all $< $@

PROGRAMS += $(BUILD)/cordon-guest.elf
