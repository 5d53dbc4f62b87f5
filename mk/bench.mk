# The benchmarks. docs/performance.md describes these targets.

BENCH_PROGRAMS := $(patsubst bench/programs/%.c,$(BUILD)/bench/%,$(wildcard bench/programs/*.c))

$(BUILD)/bench/%: bench/programs/%.c
	@mkdir -p $(@D)
	$(CC) $(HOST_CFLAGS) -O2 -static $< -o $@

$(BUILD)/bench/sha256: bench/sha256.c
	@mkdir -p $(@D)
	$(CC) $(HOST_CFLAGS) -O2 $< -lcrypto -o $@

$(BUILD)/bench/bare_start: bench/bare_start.c
	@mkdir -p $(@D)
	$(CC) $(HOST_CFLAGS) -O2 -static $< $(STATIC_CRYPTO) -o $@

$(BUILD)/bench/bare-%.elf: bench/guests/bare.S bench/guests/bare.ld guest/abi/machine.h
	@mkdir -p $(@D)
	$(CC) -I. -DLOOP=$* -static -no-pie $(GUEST_LDFLAGS) -T $(word 2,$^) $< -o $@

.PHONY: bench-programs bench bench-smoke bench-compare bench-publish
bench-programs: all $(BENCH_PROGRAMS) $(BUILD)/bench/sha256 $(BUILD)/bench/bare_start
bench-programs: $(BUILD)/bench/bare-pipes.elf $(BUILD)/bench/bare-protection.elf
e2e-programs: $(BUILD)/bench/stopwatch $(BUILD)/bench/add $(BUILD)/bench/empty

bench bench-smoke:
	@+$(call prepare,bench,bench-programs)
	@scripts/debian-13-package runsc $(BUILD)/runsc
	@$(PYTHON) -m bench $(if $(filter bench-smoke,$@),--smoke) $(if $(PEERS),--peers '$(PEERS)') \
		$(ARGS) $(CASES)

$(BUILD)/bench/commits/%/build/cordon:
	scripts/build-commit $* $(BUILD)/bench/commits/$*

BASE := HEAD
BASE_COMMIT = $(or $(shell git rev-parse -q --verify --short '$(BASE)^{commit}'), \
	$(error BASE=$(BASE) is not a commit of this clone))
BASE_CORDON = $(BUILD)/bench/commits/$(BASE_COMMIT)/build/cordon

# The base's programs are copies, and a copy starts quicker than the file that the linker wrote.
THIS_COPY := $(BUILD)/bench/this

bench-compare:
	@+$(call prepare,bench,bench-programs $(BASE_CORDON))
	@scripts/debian-13-package runsc $(BUILD)/runsc
	@rm -rf $(THIS_COPY) && mkdir $(THIS_COPY) && cp $(BUILD)/cordon* $(THIS_COPY)
	@BENCH_CORDON=$(abspath $(THIS_COPY))/cordon \
		$(PYTHON) -m bench.compare $(BASE_CORDON) $(ARGS) $(CASES)

bench-publish:
	@$(PYTHON) -m bench --publish
