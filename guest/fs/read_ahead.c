/*
 * Each request to a disk is an exit, which costs as much as dozens of small files. Programs mostly
 * take a folder's files in the order of its listing, which is also their order on a lower disk, and
 * a spill disk has them in the order in which they were written. The next files may not even have
 * inodes yet, so what is read ahead waits here, in a window on the disk, and not in the page cache.
 */
#include "guest/fs/read_ahead.h"

#include "guest/drivers/disk.h"
#include "guest/fs/slot.h"

#define WINDOW_PAGES_MIN 4UL
#define WINDOW_PAGES_MAX 64UL

/* The windows keep their pages, so each may have only this share of memory. */
#define WINDOW_SHARE 512

static struct window {
    const struct virtio_device *disk;
    u64 first;    /* the page of the disk that pages[0] holds */
    size_t count; /* of pages that it holds */
    u64 next;     /* the page after the one that was last asked for */
    size_t reach; /* how many pages the last miss read */
    size_t allocated;
    void *pages[WINDOW_PAGES_MAX];
} windows[3];

/* A disk that has no window takes over the next one in turn. */
static struct window *window_on(const struct virtio_device *disk)
{
    for (size_t i = 0; i < ARRAY_COUNT(windows); i++)
        if (windows[i].disk == disk)
            return &windows[i];

    static size_t turn;
    struct window *window = &windows[turn++ % ARRAY_COUNT(windows)];
    window->disk = disk;
    window->count = 0;
    window->next = INDEX_END;
    return window;
}

static void allocate(struct window *window, size_t wanted)
{
    while (window->allocated < wanted) {
        void *page = page_try_alloc_run(1);
        if (!page)
            return;
        window->pages[window->allocated++] = page;
    }
}

/* A miss a little past the last read doubles the reach, and any other ends it. */
static bool fill(struct window *window, struct virtio_device *disk, u64 number)
{
    if (number < window->next || number > window->next + SMALL_FILE_PAGES) {
        window->reach = 0;
        return false;
    }

    size_t most = MIN(WINDOW_PAGES_MAX, pages_total() / WINDOW_SHARE);
    window->reach = MIN(MAX(window->reach * 2, WINDOW_PAGES_MIN), most);
    allocate(window, window->reach);

    u64 end = disk->sectors / (PAGE_SIZE / SECTOR_SIZE);
    window->first = number;
    window->count = MIN(MIN(window->reach, window->allocated), end - MIN(number, end));
    if (pages_transfer(disk, number * PAGE_SIZE, window->pages, window->count, false))
        window->count = 0;
    return window->count > 0;
}

bool read_ahead_copy(struct virtio_device *disk, u64 offset, void *page)
{
    struct window *window = window_on(disk);
    u64 number = offset / PAGE_SIZE;
    bool has_it = number >= window->first && number < window->first + window->count;
    if (!has_it)
        has_it = fill(window, disk, number);
    window->next = number + 1;

    if (has_it)
        memcpy(page, window->pages[number - window->first], PAGE_SIZE);
    return has_it;
}

void read_ahead_forget(const struct virtio_device *disk)
{
    for (size_t i = 0; i < ARRAY_COUNT(windows); i++)
        if (windows[i].disk == disk)
            windows[i].count = 0;
}
