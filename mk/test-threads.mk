# cordon with its monitor under ThreadSanitizer: as it is, and with the machine's lock taken out.

THREADS := $(BUILD)/threads
THREAD_SANITIZER := -O1 -g -fsanitize=thread -Wno-tsan
THREAD_SOURCES := $(filter vmm/% devices/% boot/% image/root.c base/buffer.c base/alloc.c, \
	$(HOST_SOURCES)) tests/sanitized/threads.c

$(THREADS)/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(HOST_CFLAGS) $(THREAD_SANITIZER) -MMD -MP -c $< -o $@

$(THREADS)/unlocked-cordon: UNLOCKED := -Wl,--wrap=pthread_mutex_lock,--wrap=pthread_mutex_unlock
$(THREADS)/cordon $(THREADS)/unlocked-cordon: $(BUILD)/host/cli/main.o \
		$(THREAD_SOURCES:%.c=$(THREADS)/%.o) $(BUILD)/host/libhost.a
	$(CC) $(THREAD_SANITIZER) -Wl,--as-needed,--wrap=jail_enter $(UNLOCKED) $^ $(HOST_LIBS) -o $@

e2e-programs: $(THREADS)/cordon $(THREADS)/unlocked-cordon
