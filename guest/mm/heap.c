/*
 * Small objects are cut from pages that each hold one size, and are reused but never given back.
 * Large ones are runs of pages. The first page's tag says which: a size class, or a page count.
 */
#include "guest/mm/heap.h"

#include "guest/lib/string.h"
#include "guest/mm/page.h"

static const u16 class_sizes[] = {32, 64, 96, 128, 192, 256, 400, 512, 1024, 2048};

#define CLASS_COUNT ARRAY_COUNT(class_sizes)

static struct size_class {
    void *free_list;
    char *fresh; /* the uncut, still zero rest of the newest page */
    size_t fresh_size;
} classes[CLASS_COUNT];

#define POOL_MAX 64UL

/*
 * These pages stay for good, so they are taken in runs. Strewn among the pages of many small files,
 * they would leave no run free for a thread's stack, however much was reclaimed.
 */
static void *take_page(void)
{
    static char *pool;
    static size_t left, taken;
    if (!left) {
        size_t count = MIN(taken / 8 + 1, POOL_MAX);
        pool = page_try_alloc_run(count);
        if (!pool)
            return page_alloc_zeroed();
        left = count;
    }
    left--;
    taken++;
    pool += PAGE_SIZE;
    return pool - PAGE_SIZE;
}

static void *allocate_small(u16 index)
{
    struct size_class *class = &classes[index];
    size_t size = class_sizes[index];
    void *object = class->free_list;
    if (object) {
        class->free_list = *(void **)object;
        return memset(object, 0, size);
    }
    if (class->fresh_size < size) {
        class->fresh = take_page();
        class->fresh_size = PAGE_SIZE;
        *page_tag(class->fresh) = index;
    }
    class->fresh += size;
    class->fresh_size -= size;
    return class->fresh - size;
}

void *kalloc(size_t size)
{
    for (size_t index = 0; index < CLASS_COUNT; index++)
        if (size <= class_sizes[index])
            return allocate_small((u16)index);
    assert(size <= KALLOC_MAX);
    size_t count = align_up(size, PAGE_SIZE) / PAGE_SIZE;
    void *run = page_alloc_run(count);
    *page_tag(run) = (u16)(CLASS_COUNT + count);
    return run;
}

void kfree(void *memory)
{
    if (!memory)
        return;
    u16 tag = *page_tag(memory);
    if (tag < CLASS_COUNT) {
        *(void **)memory = classes[tag].free_list;
        classes[tag].free_list = memory;
        return;
    }
    for (size_t i = 0; i < tag - CLASS_COUNT; i++)
        page_put((char *)memory + i * PAGE_SIZE);
}

void *krealloc(void *old, size_t size)
{
    if (!old)
        return kalloc(size);
    u16 tag = *page_tag(old);
    size_t old_size = tag < CLASS_COUNT ? class_sizes[tag] : (tag - CLASS_COUNT) * PAGE_SIZE;
    if (size <= old_size)
        return old;
    void *grown = memcpy(kalloc(size), old, old_size);
    kfree(old);
    return grown;
}

char *kstrndup(const char *text, size_t most)
{
    size_t length = strnlen(text, most);
    return memcpy(kalloc(length + 1), text, length);
}

char *kstrdup(const char *text)
{
    return kstrndup(text, strlen(text));
}
