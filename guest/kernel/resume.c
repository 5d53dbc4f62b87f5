#include "guest/kernel/resume.h"

#include "guest/drivers/virtio.h"
#include "guest/fs/fs.h"
#include "guest/fs/trust/trust.h"
#include "guest/kernel/boot.h"
#include "guest/kernel/clock.h"
#include "guest/kernel/cpu.h"
#include "guest/kernel/random.h"
#include "guest/kernel/spin.h"
#include "guest/lib/string.h"
#include "guest/net/net.h"
#include "guest/proc/process.h"

/* The news has been cleared, and the seed and the clock are not yet both in place. */
static bool is_mending;

/* In one instruction, since the host may restore a checkpoint that was made between any two. */
static void clear_news(u64 news)
{
    shared_clear(&boot.resume->news, news);
}

static bool has_news(u64 kinds)
{
    /* Guard: every-vcpu-looks */
    return boot.resume && shared_load(&boot.resume->news) & kinds;
}

bool resume_has_news(void)
{
    return has_news(RESUME_RESTORED | RESUME_WORLD_CHANGED) || shared_load(&is_mending);
}

void resume_check(void)
{
    struct machine_resume *page = boot.resume;
    if (!has_news(RESUME_RESTORED))
        return;

    shared_store(&is_mending, true);
    clear_news(RESUME_RESTORED | RESUME_MAKING_WARM);
    random_seed(page->seed);
    boot.counter_khz = page->counter_khz;
    clock_resume(page->uptime_ns, page->wall_ns);
    shared_store(&is_mending, false);

    size_t index = 0;
    list_for_each (device, &virtio_devices, struct virtio_device, link)
        device->sectors = page->devices[index++].sectors;
}

bool resume_is_making_warm(void)
{
    return boot.resume && boot.resume->news & RESUME_MAKING_WARM;
}

void resume_check_at_rest(void)
{
    struct machine_resume *page = boot.resume;
    resume_check();
    if (page && *page->ca) {
        trust_add_ca(page->ca);
        *page->ca = '\0';
    }
    if (!page || !(page->news & RESUME_WORLD_CHANGED))
        return;
    clear_news(RESUME_WORLD_CHANGED);
    net_reset_connections();
    size_t index = 0;
    list_for_each (device, &virtio_devices, struct virtio_device, link) {
        if (page->devices[index].other_content && !strcmp(device->role, MACHINE_ROLE_LOWER))
            fs_rebind(device->path);
        page->devices[index++].other_content = false;
    }
    interrupt_pending = true; /* threads may have been woken, and the link has a frame to send */
}
