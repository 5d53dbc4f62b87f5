# End-to-end tests, which boot real VMs. docs/testing.md describes the targets.

PYTHON := /usr/bin/python3
LINUX_CFLAGS := $(filter-out -Wconversion -Wshadow,$(COMMON_CFLAGS)) -D_GNU_SOURCE
LINUX_TESTS := $(patsubst tests/linux/%.c,$(BUILD)/linux/%,$(wildcard tests/linux/*.c))

$(BUILD)/linux/%: tests/linux/%.c
	@mkdir -p $(@D)
	$(CC) $(LINUX_CFLAGS) -O1 -g -static -pthread -MMD -MP $< -lm -o $@

.PHONY: e2e-programs e2e
e2e-programs: all $(LINUX_TESTS)

e2e: e2e-programs
	$(PYTHON) -m pytest -q $(ARGS)
