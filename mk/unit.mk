# Unit tests: each tests/unit/test_*.c is one Check program, built with ASan and UBSan.

SANITIZERS := -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
UNIT_TESTS := $(patsubst tests/unit/%.c,$(BUILD)/unit/%,$(sort $(wildcard tests/unit/test_*.c)))
UNIT_SUPPORT := $(filter-out tests/unit/test_%,$(wildcard tests/unit/*.c))

$(BUILD)/sanitized/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(HOST_CFLAGS) $(SANITIZERS) -MMD -MP -c $< -o $@

$(BUILD)/sanitized/libhost.a: $(patsubst %.c,$(BUILD)/sanitized/%.o,$(HOST_SOURCES) $(UNIT_SUPPORT))
	@rm -f $@
	@$(AR) rcsPT $@ $^

$(BUILD)/unit/%: $(BUILD)/sanitized/tests/unit/%.o $(BUILD)/sanitized/libhost.a
	@mkdir -p $(@D)
	$(CC) $(SANITIZERS) $^ $(HOST_LIBS) $(shell pkg-config --libs check) -o $@

$(BUILD)/sanitized/guest_block_moves.o: guest/x86_64/copy.S
	@mkdir -p $(@D)
	$(CC) $(foreach name,memcpy memmove memset,-D$(name)=guest_$(name)) -Wa,--noexecstack -c $< -o $@

$(BUILD)/unit/test_block_moves: $(BUILD)/sanitized/guest_block_moves.o

.PHONY: test-unit
test-unit: $(UNIT_TESTS)
	@set -e; for test in $^; do $$test; done
