#include "guest/fs/synthetic/node.h"

#include "guest/fs/cache.h"
#include "guest/fs/open.h"
#include "guest/fs/regular.h"
#include "guest/lib/string.h"
#include "guest/mm/heap.h"
#include "guest/proc/process.h"

/* In a listing, the numbered entries follow those of the table. */
#define FIRST_NUMBERED 256
#define STORE_MAX      64

const struct node *node_child(const struct node *folder, const char *name)
{
    for (const struct node *child = folder ? folder->children : NULL; child && child->name; child++)
        if (strcmp(child->name, name) == 0)
            return child;
    return NULL;
}

static bool is_wanted(const struct node *node)
{
    return !node->is_wanted || node->is_wanted(node);
}

struct dentry *node_supply(struct dentry *folder, const struct node *node)
{
    if (!is_wanted(node))
        return NULL;

    struct dentry *dentry = dentry_add(folder, node->name, NULL);
    struct mount *mount = node->mount ? mount_create(node->mount, dentry) : folder->inode->mount;
    struct inode *inode = dentry->inode = inode_create(mount, node->mode);
    inode->device = node->device;
    inode->node = node->children ? node : NULL;
    folder->inode->links += S_ISDIR(node->mode);
    if (S_ISLNK(node->mode))
        inode_set_target(inode, node->text);
    else if (node->text)
        regular_append(inode, node->text, strlen(node->text));
    return dentry;
}

void node_merge(struct inode *lower, const struct node *node)
{
    if (node->children && S_ISDIR(lower->mode))
        lower->node = node;
    else if (node->extends && S_ISREG(lower->mode))
        regular_append(lower, node->text, strlen(node->text));
    /* An image has /tmp merely for holding a file there, and it must still be everyone's. */
    if (node->mode & S_ISVTX && S_ISDIR(lower->mode))
        lower->mode = node->mode;
}

/* False if it was about a task that has gone. */
static bool find_subject(const struct inode *inode, struct subject *subject)
{
    *subject = (struct subject){.task = inode->task, .fd = inode->fd};
    if (!inode->task)
        return true;
    subject->thread = thread_find(inode->task);
    subject->process = subject->thread ? subject->thread->process : process_find(inode->task);
    return subject->process;
}

static int render(const struct inode *inode, struct text *out)
{
    struct subject subject;
    if (!find_subject(inode, &subject))
        return -ESRCH;
    if (inode->node->show)
        inode->node->show(out, &subject);
    else
        text_append(out, inode->node->text, strlen(inode->node->text));
    return 0;
}

/* The same name gets the same inode number every time. */
static u64 number_for(const struct inode *folder, const char *name)
{
    u64 hash = folder->number;
    while (*name)
        hash = (hash + (u8)*name++) * 0x9e3779b97f4a7c15;
    return hash >> 32;
}

static struct dentry *generate(struct dentry *folder, const struct node *node, int number)
{
    char digits[16];
    snprintf(digits, sizeof digits, "%s%d", node->prefix ?: "", number);
    const char *name = node->name ?: digits;
    struct inode *inode = inode_create(folder->inode->mount, node->mode);
    inode->node = node;
    inode->number = number_for(folder->inode, name);
    bool is_task = !node->name && !node->prefix && S_ISDIR(node->mode);
    inode->task = is_task ? number : folder->inode->task;
    inode->fd = node->name ? folder->inode->fd + node->index : number;

    struct subject subject;
    if (find_subject(inode, &subject) && subject.process) {
        inode->uid = subject.process->credentials.user.effective;
        inode->gid = subject.process->credentials.group.effective;
    }
    if (S_ISLNK(node->mode) && !node->follow) {
        struct text target = {0};
        render(inode, &target);
        text_append(&target, "", 1);
        inode_set_target(inode, target.data);
        kfree(target.data);
    }
    return dentry_create(folder, name, inode);
}

/* -1 unless the name is the prefix, and a number in its shortest form. */
static int parse_number(const char *name, const char *prefix)
{
    if (strncmp(name, prefix, strlen(prefix)) != 0)
        return -1;

    name += strlen(prefix);
    if (!*name || strlen(name) > 9 || (name[0] == '0' && name[1]))
        return -1;
    int number = 0;
    for (; *name >= '0' && *name <= '9'; name++)
        number = number * 10 + (*name - '0');
    return *name ? -1 : number;
}

static int next_number(const struct inode *folder, int from)
{
    struct subject subject;
    bool has_numbers = folder->node->numbered && find_subject(folder, &subject);
    return has_numbers ? folder->node->next_number(&subject, from) : -1;
}

struct dentry *node_generate(struct dentry *folder, const char *name)
{
    const struct node *node = folder->inode->node, *child = node_child(node, name);
    if (child)
        return is_wanted(child) ? generate(folder, child, 0) : NULL;
    if (!node->numbered)
        return NULL;

    int number = parse_number(name, node->numbered->prefix ?: "");
    /* /proc answers for every thread, though it lists only processes. */
    if (number >= 0 && (next_number(folder->inode, number) == number ||
                        (node->numbered == &process_node && thread_find(number))))
        return generate(folder, node->numbered, number);
    return NULL;
}

struct dentry *node_entry(struct dentry *folder, u64 position)
{
    const struct node *node = folder->inode->node;
    u64 count = 0;
    while (node->children && node->children[count].name)
        count++;
    while (position < count && !is_wanted(&node->children[position]))
        position++;

    struct dentry *entry;
    if (position < count) {
        entry = generate(folder, &node->children[position], 0);
    } else {
        u64 from = MAX(position, FIRST_NUMBERED) - FIRST_NUMBERED;
        int number = next_number(folder->inode, (int)MIN(from, INT32_MAX));
        if (number < 0)
            return NULL;
        entry = generate(folder, node->numbered, number);
        position = FIRST_NUMBERED + (u64)number;
    }
    entry->position = position;
    return entry;
}

void node_refresh(struct inode *folder)
{
    struct subject subject;
    const struct node *numbered = folder->node->numbered;
    if (!numbered || !S_ISDIR(numbered->mode) || !find_subject(folder, &subject))
        return;

    /* Chromium counts its threads by the links of `task`, and waits for that count to change. */
    if (subject.process)
        folder->links = 2 + MAX(subject.process->thread_count, 1);
}

struct dentry *node_follow(const struct inode *link)
{
    struct subject subject;
    return find_subject(link, &subject) ? dentry_get(link->node->follow(&subject)) : NULL;
}

/* What an open file has shown. A long text, such as a JVM's `maps`, is kept in pages. */
struct snapshot {
    struct text tail;
    struct inode *pages; /* all that came before the tail, or NULL */
    bool taken;
};

static void move_tail_to_pages(struct text *tail)
{
    struct snapshot *snapshot = container_of(tail, struct snapshot, tail);
    if (!snapshot->pages)
        snapshot->pages = inode_create(&nameless_mount, S_IFREG);

    struct iter in = iter_of_kernel(tail->data, tail->size);
    cache_write(snapshot->pages, snapshot->pages->size, &in);
    tail->size = 0;
}

static void clear_snapshot(struct snapshot *snapshot)
{
    if (snapshot->pages)
        inode_put(snapshot->pages);
    kfree(snapshot->tail.data);
    *snapshot = (struct snapshot){.tail.overflow = move_tail_to_pages};
}

/* A read from the start takes a snapshot, which the reads after it continue. */
static long generated_read(struct file *file, struct iter *out, u64 *position)
{
    struct snapshot *snapshot = file->private;
    if (!*position || !snapshot->taken) {
        clear_snapshot(snapshot);
        int error = render(file->inode, &snapshot->tail);
        if (error)
            return error;
        if (snapshot->pages)
            move_tail_to_pages(&snapshot->tail);
        snapshot->taken = true;
    }

    u64 size = snapshot->pages ? snapshot->pages->size : snapshot->tail.size;
    if (*position >= size || !out->left)
        return 0;

    size_t count;
    if (snapshot->pages)
        count = cache_read(snapshot->pages, *position, out);
    else
        count = iter_put(out, snapshot->tail.data + *position, size - *position);
    *position += count;
    return count ? (long)count : -EFAULT;
}

static long generated_write(struct file *file, struct iter *in, u64 *position)
{
    (void)position;
    char text[STORE_MAX] = "";
    size_t size = in->left, kept = MIN(size, sizeof text - 1);
    if (iter_take(in, text, kept) < kept)
        return -EFAULT;
    struct subject subject;
    if (!find_subject(file->inode, &subject))
        return -ESRCH;
    return file->inode->node->store(&subject, text) ?: (long)size;
}

static long generated_seek(struct file *file, i64 offset, int whence)
{
    return file_seek_within(file, offset, whence, 0);
}

static void generated_release(struct file *file)
{
    clear_snapshot(file->private);
    kfree(file->private);
}

static const struct file_ops generated_ops = {
    .read = generated_read,
    .write = generated_write,
    .seek = generated_seek,
    .release = generated_release,
};

int node_open(struct file *file)
{
    if (file->inode->node->ops) {
        file->ops = file->inode->node->ops;
        return 0;
    }

    if (file_is_writable(file) && !file->inode->node->store)
        return -EACCES;
    file->ops = &generated_ops;
    file->private = kalloc(sizeof(struct snapshot));
    return 0;
}
