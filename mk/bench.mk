# `make bench`, or `make bench CASES=start` for some of bench/cases/. See docs/performance.md.

BENCH_PROGRAMS := $(patsubst bench/programs/%.c,$(BUILD)/bench/%,$(wildcard bench/programs/*.c))
BENCH_STATIC = $(CC) $(HOST_CFLAGS) -O2 -static -MMD -MP $< -o $@

$(BUILD)/bench/%: bench/programs/%.c
	@mkdir -p $(@D)
	$(BENCH_STATIC)

$(BUILD)/bench/floor: bench/floor.c
	@mkdir -p $(@D)
	$(BENCH_STATIC)

$(BUILD)/bench/runner: $(BUILD)/host/bench/runner.o $(BUILD)/host/libhost.a
	@mkdir -p $(@D)
	$(CC) $^ -ljansson -o $@

.PHONY: bench
bench:
	@+$(call prepare,bench,all $(BENCH_PROGRAMS) $(BUILD)/bench/floor $(BUILD)/bench/runner)
	@bench/run $(CASES)
