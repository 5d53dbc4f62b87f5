# The guest kernel: freestanding, and without vector instructions so that it never has to save the
# application's. It holds no path or time, so that any two clean builds give the same bytes.

GUEST_CFLAGS := $(COMMON_CFLAGS) -I$(BUILD)/generated -ffreestanding -fbuiltin -mgeneral-regs-only
GUEST_CODEGEN := -O2 -g -fPIE -fvisibility=hidden -mno-red-zone -fno-stack-protector \
	-fno-strict-aliasing -fno-asynchronous-unwind-tables -fcf-protection=none \
	-fno-delete-null-pointer-checks -fno-tree-loop-distribute-patterns -U_FORTIFY_SOURCE \
	-falign-functions=1 -falign-jumps=1 -falign-loops=1 -ffunction-sections -fdata-sections \
	-Wframe-larger-than=9000
GUEST_LDFLAGS := -nostdlib -Wl,--build-id=none,-z,noexecstack,-z,max-page-size=4096 \
	-Wl,--no-warn-rwx-segments

GUEST_SOURCES := $(sort $(shell find guest -name '*.[cS]' ! -path 'guest/vdso/*'))
GUEST_OBJECTS := $(patsubst %,$(BUILD)/%.o,$(GUEST_SOURCES))

$(BUILD)/guest/%.o: guest/%
	@mkdir -p $(@D)
	$(CC) $(GUEST_CFLAGS) $(GUEST_CODEGEN) -MMD -MP -c $< -o $@

.PHONY: guest-objects
guest-objects: $(GUEST_OBJECTS)
PROGRAMS += guest-objects
