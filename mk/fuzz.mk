# `make fuzz`, or `make fuzz TARGETS='dns http' DURATION=30`. See docs/fuzzing.md.

DURATION := 600
FUZZ_SOURCES := $(filter-out %/main.c,$(sort $(wildcard tests/fuzz/*.c)))
FUZZ_CFLAGS = $(SANITIZERS) -gline-tables-only -fprofile-instr-generate -fcoverage-mapping
# tests/fuzz/broker.c stands in for the network, and launcher.c for processes and the disk's flush.
FUZZ_LDFLAGS := -Wl,--wrap=socket,--wrap=connect \
	-Wl,--wrap=process_spawn,--wrap=kill,--wrap=loop_turn,--wrap=fsync,--wrap=fdatasync
FUZZ_OBJECTS = $(HOST_SOURCES:%.c=$(BUILD)/fuzz/objects/%.o)

# Warnings are gcc's to give, hence -w.
$(BUILD)/fuzz/objects/%.o: %.c
	@mkdir -p $(@D)
	clang $(HOST_CFLAGS) -w $(FUZZ_CFLAGS) -fsanitize=fuzzer-no-link -MMD -MP -c $< -o $@

# HOST_SOURCES is set after this file is read.
.SECONDEXPANSION:
$(BUILD)/fuzz/libhost.a: $$(FUZZ_OBJECTS)
	@rm -f $@
	@$(AR) rcsPT $@ $^

$(BUILD)/fuzz/fuzzer: $(patsubst %.c,$(BUILD)/fuzz/objects/%.o,tests/fuzz/main.c $(FUZZ_SOURCES)) \
		$(BUILD)/fuzz/libhost.a
	clang $(FUZZ_CFLAGS) -fsanitize=fuzzer $(FUZZ_LDFLAGS) $^ $(HOST_LIBS) -o $@

# The unit test that replays the seeds needs no clang.
$(BUILD)/unit/test_fuzz_seeds: $(BUILD)/sanitized/tests/unit/test_fuzz_seeds.o \
		$(FUZZ_SOURCES:%.c=$(BUILD)/sanitized/%.o) $(BUILD)/sanitized/libhost.a
	@mkdir -p $(@D)
	$(CC) $(SANITIZERS) $(FUZZ_LDFLAGS) $^ $(HOST_LIBS) $(shell pkg-config --libs check) -o $@

.PHONY: fuzz
fuzz:
	@+$(call prepare,fuzz,$(BUILD)/fuzz/fuzzer)
	@JOBS=$(JOBS) tests/fuzz/run $(DURATION) $(TARGETS)
