/*
 * Sends each output and volume to the host, in the form of guest/abi/export.h.
 *
 * That happens when the program has ended, when the host asks for it, and when memory has run out.
 * No thread runs again afterwards. In the last case this code is called from inside an allocation,
 * so it allocates nothing for a tree whose names are in memory, as an output's always are.
 *
 * A volume goes in the cheapest of three forms: as patches, as a tree that keeps its unchanged
 * files where the lower disk has them, or with all its data.
 */
#include <asm/signal.h>

#include "guest/drivers/platform.h"
#include "guest/fs/export_stream.h"
#include "guest/fs/fs.h"
#include "guest/fs/open.h"
#include "guest/kernel/boot.h"
#include "guest/kernel/cpu.h"
#include "guest/kernel/lock.h"
#include "guest/kernel/power.h"
#include "guest/kernel/resume.h"
#include "guest/kernel/vcpu.h"

static bool has_begun;

/*
 * Beside kept files the host writes new data twice, and the volume's file grows by that and by its
 * metadata. So all is sent afresh if most is new, or the file is twice as long as it need be.
 */
static bool should_keep_files(struct mount *mount)
{
    if (!mount->lower || mount->lower_bytes->size > export_base_max(mount->quota))
        return false;

    u64 new_size = 0;
    for (struct dentry *dentry = mount->root; (dentry = dentry_next_in_use(dentry));)
        if (S_ISREG(dentry->inode->mode) && !has_stored_data(dentry->inode))
            new_size += align_up(dentry->inode->size, PAGE_SIZE);

    u64 whole_size = mount_bytes(mount) + mount_entries(mount) * PAGE_SIZE;
    return 2 * new_size < whole_size && mount->lower_bytes->size + new_size < 2 * whole_size;
}

static void export_mount(struct mount *mount, struct virtio_device *console)
{
    struct exporter exporter = {.console = console};
    struct export_header header = {EXPORT_MAGIC, EXPORT_VERSION};
    export_put(&exporter, &header, sizeof header);

    if (!mount->changed) {
        export_mark(&exporter, grant_lower_disk(mount->grant) ? EXPORT_UNCHANGED : EXPORT_END);
    } else if (!should_keep_files(mount)) {
        export_tree(&exporter, mount);
    } else if (!export_patches(&exporter, mount)) {
        struct export_record base = {.type = EXPORT_BASE, .size = mount->lower_bytes->size};
        export_record(&exporter, base, "");
        exporter.keeps_files = true;
        export_tree(&exporter, mount);
    }
    export_flush(&exporter);
}

static bool host_has_asked(const struct virtio_device *console)
{
    const struct virtq *requests = &console->queues[0];
    return __atomic_load_n(&requests->used->idx, __ATOMIC_ACQUIRE) != 0;
}

enum selection {
    ALL_TREES,
    TREES_ASKED_FOR,
};

static void export_mounts(enum selection selection, bool with_lower_disk)
{
    list_for_each (mount, &mounts, struct mount, link) {
        if (!mount->grant || mount->stale || (mount->lower != NULL) != with_lower_disk)
            continue;
        struct virtio_device *console = virtio_find(MACHINE_ROLE_EXPORT, mount->grant);
        if (console && (selection == ALL_TREES || host_has_asked(console)))
            export_mount(mount, console);
    }
}

/* A tree on a lower disk may need memory for its names, and so fail. Those go last. */
static void export_trees(enum selection selection)
{
    has_begun = true;
    export_mounts(selection, false);
    export_mounts(selection, true);
}

void fs_export(void)
{
    block_devices_flush();
    export_trees(ALL_TREES);
}

void fs_export_out_of_memory(void)
{
    /* Such a guest has touched no grant, and to export would make a warm start of its end. */
    if (!has_begun && !resume_is_making_warm()) {
        if (boot.resume)
            platform_write32(MACHINE_POWER_BASE,
                             POWER_SOON | POWER_OUT_OF_MEMORY << POWER_REASON_SHIFT);
        export_trees(ALL_TREES);
    }
    power_off(POWER_OUT_OF_MEMORY, 0);
}

/* Services run only while every thread is at a point where it may sleep, so each tree is whole. */
static void serve_request(struct virtio_device *console)
{
    if (has_begun || !host_has_asked(console))
        return;

    /* The program could otherwise still write to a mapped file. */
    vcpus_recall(vcpus_started);

    /* A guest that was restored a moment ago may not have seen yet that a binding has changed. */
    resume_check_at_rest();
    block_devices_flush();
    export_trees(TREES_ASKED_FOR);
    power_off(POWER_SIGNALED, SIGKILL);
}

void export_listen(struct virtio_device *console)
{
    /* The host looks for this buffer when it needs it. A notification would end a warm start. */
    static char unused;
    virtq_add(&console->queues[0], &(struct segment){&unused, sizeof unused, true}, 1, console);
    console->service = serve_request;

    /* The interrupt starts masked, which would hide the request while a program computes. */
    interrupt_pending = true;
}
