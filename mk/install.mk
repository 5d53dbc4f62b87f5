# `make install`, `uninstall`, `deb`, `tarball` and `wheel`. See docs/install.md.

PREFIX ?= /usr/local
DIST := $(BUILD)/dist

# These three are relative to PREFIX. The last is where the system's Python looks there, if it does.
LIBDIR := lib
ZSHDIR := share/zsh/site-functions
PYTHONDIR = $(shell $(PYTHON) -c 'import site, sys; top = sys.argv[1].rstrip("/") + "/"; \
	print(*[path[len(top):] for path in site.getsitepackages() + [site.getusersitepackages()] \
		if path.startswith(top + "lib/")][:1])' '$(PREFIX)')

# Those of PROGRAMS that get a link in bin/.
PATH_PROGRAMS += $(BUILD)/cordon

MAN_PAGES := $(patsubst man/%.md,$(BUILD)/share/%,$(wildcard man/*.md))
FROM_HELP := $(MAN_PAGES) $(BUILD)/share/completion.bash $(BUILD)/share/completion.zsh
SHARED_FILES := $(FROM_HELP) $(BUILD)/share/spec.schema.json

# Other files add to PROGRAMS after this one is read.
.SECONDEXPANSION:
$(FROM_HELP): $$(PROGRAMS) packaging/usage.py

$(MAN_PAGES): $(BUILD)/share/%: man/%.md packaging/manual.py $(wildcard docs/*.md)
	@mkdir -p $(@D)
	$(PYTHON) -B packaging/manual.py $< $(BUILD)/cordon >$@

$(BUILD)/share/completion.%: packaging/completion.% packaging/completion.py
	@mkdir -p $(@D)
	$(PYTHON) -B packaging/completion.py $* $(BUILD)/cordon >$@

$(BUILD)/share/spec.schema.json: $(BUILD)/host/packaging/spec_schema.o $(BUILD)/host/libhost.a
	@mkdir -p $(@D)
	$(CC) -pie -Wl,--gc-sections,--as-needed $^ $(HOST_LIBS) -o $(BUILD)/host/spec_schema
	$(BUILD)/host/spec_schema >$@

PACKAGING = BUILD='$(BUILD)' DIST='$(DIST)' DESTDIR='$(DESTDIR)' PREFIX='$(PREFIX)' \
	LIBDIR='$(LIBDIR)' ZSHDIR='$(ZSHDIR)' PYTHONDIR='$(PYTHONDIR)' RELOCATABLE= \
	PROGRAMS='$(PROGRAMS)' PATH_PROGRAMS='$(PATH_PROGRAMS)' MAN_PAGES='$(MAN_PAGES)' \
	LIB_SONAME=$(LIB_SONAME) VERSION=$(shell sed -n 's/^version = "\(.*\)"/\1/p' pyproject.toml)

.PHONY: install uninstall deb tarball wheel wheel-programs copy-programs
all: $(SHARED_FILES)

install:
	@+$(call prepare,,all)
	@$(PACKAGING) packaging/install install

uninstall:
	@$(PACKAGING) packaging/install uninstall

deb tarball:
	@+$(call prepare,package,all)
	@$(PACKAGING) packaging/package $@

# setuptools would pack whatever an earlier build has left in build/lib.
wheel:
	@scripts/install-packages build wheel package
	@rm -rf build/lib build/lib.*
	+$(PYTHON) -m pip wheel -q --no-index --no-build-isolation --no-deps -w $(DIST) .

# For setup.py, which names the WHEEL_FOLDER. They are linked differently, so are built apart.
wheel-programs:
	@$(MAKE) BUILD=$(BUILD)/wheel FOR_WHEEL=1 copy-programs

copy-programs: $$(PROGRAMS)
	@$(PACKAGING) packaging/package programs '$(WHEEL_FOLDER)'
