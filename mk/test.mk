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
	@command -v npm >/dev/null || scripts/install-packages npm
	@+$(call prepare,test $(shell test -r /dev/kvm -a -w /dev/kvm || echo svm), \
		e2e-programs $(UNIT_TESTS))
	@$(PYTHON) tests/run.py -m 'not slow' $(ARGS) --unit $(UNIT_TESTS)

test-slow:
	@+$(call prepare,test svm wheel,e2e-programs)
	@$(PYTHON) tests/run.py -m slow $(ARGS)

test-svm:
	@+$(call prepare,test svm,e2e-programs)
	@$(PYTHON) tests/run.py --svm -m 'not slow' $(ARGS)

test-svm-quick:
	@+$(call prepare,test svm,e2e-programs)
	@$(PYTHON) tests/run.py --svm -m svm_quick $(ARGS)

# The last release. What it has stored must open with this tree.
RELEASE := 50a4a59
RELEASE_BUILD := $(BUILD)/release-$(RELEASE)/build

# Its Python package finds its notebook among the examples.
$(RELEASE_BUILD)/cordon-guest.elf:
	scripts/build-commit $(RELEASE) $(dir $(@D)) python examples

.PHONY: test-upgrade
test-upgrade:
	@+$(call prepare,test,all $(RELEASE_BUILD)/cordon-guest.elf)
	@RELEASE_BUILD=$(abspath $(RELEASE_BUILD)) \
		$(PYTHON) tests/run.py tests/e2e/upgrade/with_release.py $(ARGS)
