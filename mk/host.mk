# Host programs. All host code goes into one archive, and a program is its main file plus whatever
# the linker takes from there, so a link map says exactly which code a program holds.

HOST_CFLAGS := $(COMMON_CFLAGS) -D_GNU_SOURCE -I$(BUILD)/generated
HARDENING := -O2 -g -fPIE -D_FORTIFY_SOURCE=2 -fstack-protector-strong -fstack-clash-protection \
	-ffunction-sections -fdata-sections
HOST_LDFLAGS = -Wl,-z,relro,-z,now,-z,noexecstack,--gc-sections,--as-needed \
	-Wl,-Map=$(BUILD)/host/$(@F).map

HOST_FOLDERS := base boot check cli devices image launcher net policy vmm
HOST_SOURCES := $(sort $(shell find $(HOST_FOLDERS) -name '*.c' ! -name '*main.c' ! -path 'check/guests/*'))
HOST_LIBS := -lyaml -larchive -ljansson -lfdt -lsodium -lxxhash -lssl -lcrypto -lz

# Since OpenSSL 3.2 the static archive may refer to its compression libraries.
STATIC_CRYPTO := -lcrypto -lz -lzstd

# conda-forge's GCC adds a run path even to a static PIE, and glibc crashes as it starts one. With
# such a compiler these programs are linked by GCC's built-in specs.
DRY_RUN := -\#\#\#
STATIC_PIE := -static-pie
ifneq ($(filter -rpath,$(shell $(CC) $(DRY_RUN) -static-pie /dev/null 2>&1)),)
STATIC_PIE += -specs=$(BUILD)/gcc.specs
$(BUILD)/cordon $(BUILD)/cordon-cache: | $(BUILD)/gcc.specs
endif

$(BUILD)/gcc.specs:
	@mkdir -p $(@D)
	$(CC) -dumpspecs >$@

# A wheel is installed where Debian's libraries may be missing. So in it the helpers use only the
# host's glibc and OpenSSL. The second line is what libarchive's own archive refers to.
ifdef FOR_WHEEL
HOST_LIBS := -Wl,-Bstatic $(filter-out -lssl -lcrypto,$(HOST_LIBS)) \
	-lacl -lbz2 -llz4 -llzma -lnettle -lzstd -Wl,-Bdynamic -lssl -lcrypto
endif

$(BUILD)/host/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(HOST_CFLAGS) $(HARDENING) -MMD -MP -c $< -o $@

$(BUILD)/host/libhost.a: $(HOST_SOURCES:%.c=$(BUILD)/host/%.o)
	@rm -f $@
	@$(AR) rcsPT $@ $^

$(BUILD)/host/vmm/built_in_kernel.o: vmm/built_in_kernel.S $(BUILD)/guest/kernel.elf
	@mkdir -p $(@D)
	objcopy --output-target binary $(lastword $^) $(@D)/kernel.bin
	$(CC) -Wa,-I$(@D) -MMD -c $< -o $@

$(BUILD)/cordon: $(BUILD)/host/cli/main.o $(BUILD)/host/vmm/built_in_kernel.o $(BUILD)/host/libhost.a
	$(CC) $(STATIC_PIE) $(HOST_LDFLAGS) $^ -ljansson -lfdt -lsodium -lxxhash $(STATIC_CRYPTO) -o $@

# Static and small, because every run of a spec starts it, and a cold start reads the whole file. So
# it has no symbols, and libsodium's hex digits come without its abort handler, which brings ciphers.
$(BUILD)/cordon-cache: $(BUILD)/host/image/cache/main.o $(BUILD)/host/libhost.a
	$(CC) $(STATIC_PIE) $(HOST_LDFLAGS) -s -Wl,--defsym=sodium_misuse=abort $^ -lsodium \
		$(STATIC_CRYPTO) -o $@

# Helpers beside cordon, which link the heavy libraries.
$(BUILD)/cordon-build: $(BUILD)/host/cli/build_main.o
$(BUILD)/cordon-gateway: $(BUILD)/host/net/gateway/main.o
$(BUILD)/cordon-broker: $(BUILD)/host/net/broker/main.o
$(BUILD)/cordon-courier: $(BUILD)/host/launcher/apply/courier/main.o
$(BUILD)/cordon-audit: $(BUILD)/host/launcher/log/signer_main.o
$(addprefix $(BUILD)/cordon-,build gateway broker courier audit): $(BUILD)/host/libhost.a
	$(CC) -pie $(HOST_LDFLAGS) $(filter %.o,$^) $(filter %.a,$^) $(HOST_LIBS) -o $@

PROGRAMS += $(BUILD)/cordon $(addprefix $(BUILD)/cordon-,cache build gateway broker courier audit)
