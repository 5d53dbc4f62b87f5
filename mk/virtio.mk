# The devices under drivers other than the guest kernel's.

# A kernel whose driver knows only the standard and docs/guest-interface.md.
STANDARD_SOURCES := $(addprefix tests/guests/standard/,driver.c main.c) check/guests/x86_64/start.S

$(BUILD)/tests/standard.elf: $(STANDARD_SOURCES) tests/guests/standard/driver.h check/guests/probe.ld
	@mkdir -p $(@D)
	$(CC) $(COMMON_CFLAGS) -O1 -ffreestanding -fPIE -fno-stack-protector -mgeneral-regs-only \
		-fno-asynchronous-unwind-tables -fvisibility=hidden -static -no-pie $(GUEST_LDFLAGS) \
		-Wl,--no-relax -T check/guests/probe.ld $(STANDARD_SOURCES) -o $@

e2e-programs: $(BUILD)/tests/standard.elf

# Linux's ring code, built for user space as its tools/virtio builds it, but with the sanitizers.
# Linux 6.1 has come to use data_race, a mere annotation, which its tools/virtio does not define.
LINUX_RINGS := $(BUILD)/virtio-linux
LINUX_SOURCE := $(LINUX_RINGS)/source
LINUX_RING_CFLAGS := $(SANITIZERS) -w -pthread -fno-strict-overflow -fno-strict-aliasing \
	-I$(LINUX_SOURCE)/tools/virtio -I$(LINUX_SOURCE)/tools/include \
	-include $(LINUX_SOURCE)/include/linux/kconfig.h '-Ddata_race(value)=(value)'

$(LINUX_SOURCE):
	tests/virtio_linux/fetch-source $@

$(LINUX_RINGS)/virtio_ring.o: | $(LINUX_SOURCE)
	$(CC) $(LINUX_RING_CFLAGS) -c $(LINUX_SOURCE)/drivers/virtio/virtio_ring.c -o $@

$(LINUX_RINGS)/ring.o: tests/virtio_linux/ring.c tests/virtio_linux/ring.h | $(LINUX_SOURCE)
	$(CC) $(LINUX_RING_CFLAGS) -iquote . -c $< -o $@

$(LINUX_RINGS)/test_linux_rings: $(addprefix $(LINUX_RINGS)/,virtio_ring.o ring.o) \
		$(addprefix $(BUILD)/sanitized/,tests/virtio_linux/test_linux_rings.o \
			tests/virtio_linux/transport.o libhost.a)
	$(CC) $(SANITIZERS) -pthread $^ $(HOST_LIBS) $(shell pkg-config --libs check) -o $@

.PHONY: test-virtio-linux
test-virtio-linux:
	@+$(call prepare,virtio-linux,$(LINUX_RINGS)/test_linux_rings)
	@$(LINUX_RINGS)/test_linux_rings
