# The test suites. docs/testing.md describes them.

LINUX_CFLAGS := $(filter-out -Wconversion -Wshadow,$(COMMON_CFLAGS)) -D_GNU_SOURCE
LINUX_TESTS := $(patsubst tests/linux/%.c,$(BUILD)/linux/%,$(wildcard tests/linux/*.c))

$(BUILD)/linux/%: tests/linux/%.c
	@mkdir -p $(@D)
	$(CC) $(LINUX_CFLAGS) -O1 -g -static -pthread -MMD -MP $< -lm -o $@

.PHONY: e2e-programs e2e test test-slow test-svm test-svm-quick
e2e-programs: all $(LINUX_TESTS)

e2e: e2e-programs
	$(PYTHON) -m pytest -q $(ARGS)

test:
	@+$(call prepare,test $(shell test -r /dev/kvm -a -w /dev/kvm || echo svm), \
		e2e-programs $(UNIT_TESTS))
	@$(PYTHON) tests/run.py -m 'not slow' $(ARGS) --unit $(UNIT_TESTS)

test-slow:
	@+$(call prepare,test svm,e2e-programs)
	@$(PYTHON) tests/run.py -m slow $(ARGS)

test-svm:
	@+$(call prepare,test svm,e2e-programs)
	@$(PYTHON) tests/run.py --svm -m 'not slow' $(ARGS)

test-svm-quick:
	@+$(call prepare,test svm,e2e-programs)
	@$(PYTHON) tests/run.py --svm -m svm_quick $(ARGS)
