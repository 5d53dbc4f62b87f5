# `make` builds the programs into build/. The README lists the other targets.

BUILD := build
WARNINGS := -Wall -Wextra -Wconversion -Wshadow -Wformat=2 -Wvla -Wstrict-prototypes \
	-Wmissing-prototypes

CC_IS_CLANG := $(findstring clang,$(shell $(CC) --version))

# KVM's lists end in flexible arrays, and magic numbers are strings with no room for a NUL.
ifdef CC_IS_CLANG
WARNINGS += -Wno-unknown-warning-option -Wno-unused-command-line-argument \
	-Wno-gnu-variable-sized-type-not-at-end
endif
WARNINGS += -Wno-unterminated-string-initialization

# A newer compiler finds new things to warn of, which must not stop somebody who only wants cordon.
# Developers and CI set WERROR=1, in the environment or on the command line.
ifdef WERROR
WARNINGS += -Werror
endif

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
