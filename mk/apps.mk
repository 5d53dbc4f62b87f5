# The guest programs that a spec may name as cordon:NAME. They lie beside cordon, as the kernel does.

NOTEBOOKS := $(patsubst apps/notebook/%,$(BUILD)/cordon-%,$(wildcard apps/notebook/cell*))

$(NOTEBOOKS): $(BUILD)/cordon-%: apps/notebook/%
	@mkdir -p $(@D)
	cp $< $@

# The shell is static, so that it runs in any image.
SHELL_OBJECTS := $(patsubst %.c,$(BUILD)/host/%.o,$(sort $(wildcard apps/shell/*.c)))

$(BUILD)/cordon-shell.elf: $(SHELL_OBJECTS) $(BUILD)/host/libhost.a
	$(CC) -static -s $(HOST_LDFLAGS) $^ -o $@

PROGRAMS += $(NOTEBOOKS) $(BUILD)/cordon-shell.elf
