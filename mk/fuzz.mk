# `make fuzz`, or `make fuzz TARGETS='dns http' DURATION=30`. See docs/fuzzing.md.

DURATION := 600
FUZZ_SOURCES := $(filter-out %/main.c,$(sort $(wildcard tests/fuzz/*.c)))
FUZZ_CFLAGS = $(SANITIZERS) -gline-tables-only -fprofile-instr-generate -fcoverage-mapping
FUZZ_SERVED := $(filter-out %/main.c,$(sort $(shell find clients/serve -name '*.c')))
FUZZ_NOTEBOOK := $(BUILD)/host/clients/serve/api/notebook_sources.o

# The targets stand in for the network, processes, threads and KVM. Each __wrap_NAME that one of them
# defines gets the calls of NAME.
FUZZ_WRAPPED := $(sort $(patsubst __wrap_%,%,$(shell grep -ho '__wrap_\w*' $(FUZZ_SOURCES))))
FUZZ_LDFLAGS := $(FUZZ_WRAPPED:%=-Wl,--wrap=%)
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
		$(FUZZ_SERVED:%.c=$(BUILD)/fuzz/objects/%.o) $(FUZZ_NOTEBOOK) $(BUILD)/fuzz/libhost.a
	clang $(FUZZ_CFLAGS) -fsanitize=fuzzer $(FUZZ_LDFLAGS) $^ -lmicrohttpd $(HOST_LIBS) -o $@

# The unit test that replays the seeds needs no clang.
$(BUILD)/unit/test_fuzz_seeds: $(BUILD)/sanitized/tests/unit/test_fuzz_seeds.o \
		$(FUZZ_SOURCES:%.c=$(BUILD)/sanitized/%.o) $(FUZZ_SERVED:%.c=$(BUILD)/sanitized/%.o) \
		$(FUZZ_NOTEBOOK) $(BUILD)/sanitized/libhost.a
	@mkdir -p $(@D)
	$(CC) $(SANITIZERS) $(FUZZ_LDFLAGS) $^ -lmicrohttpd $(HOST_LIBS) \
		$(shell pkg-config --libs check) -o $@

.PHONY: fuzz
fuzz:
	@+$(call prepare,fuzz,$(BUILD)/fuzz/fuzzer)
	@JOBS=$(JOBS) tests/fuzz/run $(DURATION) $(TARGETS)
