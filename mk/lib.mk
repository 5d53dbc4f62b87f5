# libcordon, a client of the cordon program. It needs only libc. See docs/embedding.md.

LIB_SOURCES := $(sort $(wildcard clients/c/*.c))
LIB_OBJECTS := $(LIB_SOURCES:clients/c/%.c=$(BUILD)/libcordon/%.o)
LIB_SONAME := libcordon.so.1
LIBRARIES := $(BUILD)/libcordon.a $(BUILD)/$(LIB_SONAME)

$(BUILD)/libcordon/%.o: clients/c/%.c
	@mkdir -p $(@D)
	$(CC) $(HOST_CFLAGS) $(filter-out -fPIE,$(HARDENING)) -fPIC -MMD -MP -c $< -o $@

$(BUILD)/libcordon.a: $(LIB_OBJECTS)
	@rm -f $@
	$(AR) rcsD $@ $^

# nodelete: a task's thread may still be in the library's code after dlclose.
$(BUILD)/$(LIB_SONAME): $(LIB_OBJECTS) clients/c/libcordon.map
	$(CC) -shared -pthread -Wl,-soname,$(LIB_SONAME),--version-script=clients/c/libcordon.map \
		-Wl,-z,relro,-z,now,-z,noexecstack,-z,defs,-z,nodelete $(LIB_OBJECTS) -o $@

all: $(LIBRARIES)

$(BUILD)/tests/libcordon-host: $(patsubst %.c,$(BUILD)/sanitized/%.o,tests/embed/host.c $(LIB_SOURCES))
	@mkdir -p $(@D)
	$(CC) $(SANITIZERS) $^ -o $@

e2e-programs: $(BUILD)/tests/libcordon-host
