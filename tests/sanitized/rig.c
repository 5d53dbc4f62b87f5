/*
 * What the linker adds to the sanitizer build of cordon, by --wrap. The shipped programs have none
 * of it, and no way to ask for it.
 */
#include <sanitizer/asan_interface.h>

#include "base/jail.h"
#include "devices/virtio.h"

__typeof__(jail_enter) __wrap_jail_enter;
__typeof__(virtio_hand_over) __wrap_virtio_hand_over, __real_virtio_hand_over;

/* The monitor has no environment to take these from. No guest may size an allocation of its own. */
const char *__asan_default_options(void)
{
    return "detect_leaks=0:symbolize=0:max_allocation_size_mb=8";
}

/* A jail would kill a sanitizer as it began its report. */
bool __wrap_jail_enter(const struct jail *jail, struct error *error)
{
    (void)jail, (void)error;
    return true;
}

/* RAM is a mapping, whose end ASan cannot know. The page after it is slack for its alignment. */
uint64_t __wrap_virtio_hand_over(struct virtio *device, const struct ram *ram,
                                 struct outcome *outcome, uint64_t address)
{
    ASAN_POISON_MEMORY_REGION(ram->host + ram->size, RAM_PAGE);
    return __real_virtio_hand_over(device, ram, outcome, address);
}
