# The guest programs that a spec may name as cordon:NAME. They lie beside cordon, as the kernel does.

NOTEBOOKS := $(patsubst apps/notebook/%,$(BUILD)/cordon-%,$(wildcard apps/notebook/cell*))

$(NOTEBOOKS): $(BUILD)/cordon-%: apps/notebook/%
	@mkdir -p $(@D)
	cp $< $@

PROGRAMS += $(NOTEBOOKS)
