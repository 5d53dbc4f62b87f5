#include "guest/kernel/power.h"

#include "guest/drivers/platform.h"
#include "guest/drivers/virtio.h"
#include "guest/fs/fs.h"
#include "guest/fs/missed.h"
#include "guest/ipc/ipc.h"
#include "guest/kernel/boot.h"
#include "guest/kernel/syscall.h"
#include "guest/lib/format.h"
#include "guest/proc/lifecycle.h"

#define NOTE_MAX 1000

void note(const char *format, ...)
{
    char text[NOTE_MAX + 1];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    /* A newline in a file's name would otherwise start a line that seems to be cordon's own. */
    char line[NOTE_MAX + 2];
    size_t length = 0;
    for (const char *at = text; *at && length < NOTE_MAX; at++) {
        if (*at == '\n') {
            line[length++] = '\\';
            line[length++] = 'n';
        } else {
            line[length++] = *at;
        }
    }
    line[length++] = '\n';

    struct virtio_device *notes = virtio_find(MACHINE_ROLE_NOTES, NULL);
    if (notes)
        console_write(notes, line, length);
}

void power_off(unsigned reason, unsigned code)
{
    for (;;)
        platform_write32(MACHINE_POWER_BASE, reason << POWER_REASON_SHIFT | code);
}

void panic(const char *format, ...)
{
    char message[200];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    note("kernel bug: %s", message);
    power_off(POWER_PANIC, 0);
}

void task_finish(int wait_status)
{
    unsigned reason = status_signal(wait_status) ? POWER_SIGNALED : POWER_EXITED;
    unsigned code = (unsigned)(status_signal(wait_status) ?: status_code(wait_status));
    ipc_drain();
    if (wait_status) {
        syscalls_report_missing();
        clone_report_refusals();
        missed_report();
    }
    if (boot.resume)
        platform_write32(MACHINE_POWER_BASE, POWER_SOON | reason << POWER_REASON_SHIFT | code);
    fs_export();
    power_off(reason, code);
}
