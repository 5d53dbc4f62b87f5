# `make` builds the programs into build/. The README lists the other targets.

BUILD := build
WARNINGS := -Wall -Wextra -Wconversion -Wshadow -Wformat=2 -Wvla -Wstrict-prototypes \
	-Wmissing-prototypes -Werror
COMMON_CFLAGS := -std=gnu11 -I. $(WARNINGS) -ffile-prefix-map=$(CURDIR)=.

.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.PRECIOUS: $(BUILD)/sanitized/%.o $(BUILD)/host/%.o
MAKEFLAGS += --no-builtin-rules

include $(sort $(wildcard mk/*.mk))

.PHONY: all clean
all: $(PROGRAMS)

clean:
	rm -rf $(BUILD)

-include $(shell find $(BUILD) -name '*.d' -type f 2>/dev/null)
