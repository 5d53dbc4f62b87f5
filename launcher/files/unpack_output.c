/*
 * The sink that fills an output's folder.
 *
 * An output is made one name at a time, each in a folder that was itself just made and is held
 * open. Nothing is ever replaced and no link is followed, so nothing lands outside. This trusts
 * export_reader.c to have checked that a name is one new component, and to cap the depth.
 */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "guest/abi/export.h"
#include "launcher/files/unpack.h"

struct output {
    struct unpack_report *report;
    int open[EXPORT_DEPTH_MAX + 2]; /* the root, the folders on the way, and then a file */
    size_t depth;                   /* the index of the last of them */
};

static bool fail_to_write(struct output *output, const struct tree_node *node)
{
    CLEANUP(buffer_free) struct buffer path = {0};
    return fail_errno(&output->report->error, "cannot write %.1000s", export_path_of(node, &path));
}

/*
 * A target may climb only at its start, through real folders, and no higher than the root. After a
 * name, ".." could undo another link, so it is refused there. From then on each step goes down, or
 * through a link that has passed this same test.
 */
static bool link_stays_inside(const char *target, size_t depth)
{
    if (target[0] == '/')
        return false;

    size_t climbs_left = depth;
    while (*target) {
        size_t length = strcspn(target, "/");
        bool is_dot = length == 1 && target[0] == '.';
        bool climbs = length == 2 && memcmp(target, "..", 2) == 0;

        if (climbs && climbs_left == 0)
            return false;
        if (climbs)
            climbs_left--;
        else if (!is_dot)
            climbs_left = 0;

        target += length;
        target += strspn(target, "/");
    }
    return true;
}

static void leave_out(struct unpack_report *report, const struct tree_node *link)
{
    if (report->left_out < UNPACK_LINKS_NAMED) {
        CLEANUP(buffer_free) struct buffer path = {0};
        snprintf(report->left_out_links[report->left_out], sizeof report->left_out_links[0],
                 "%.500s -> %.500s", export_path_of(link, &path), link->target);
    }
    report->left_out++;
}

static bool add_symlink(struct output *output, const struct tree_node *link)
{
    if (!link_stays_inside(link->target, output->depth)) {
        leave_out(output->report, link);
        return true;
    }
    if (symlinkat(link->target, output->open[output->depth], link->name) != 0)
        return fail_to_write(output, link);
    return true;
}

/* Makes and opens a file or a folder that its owner can use. The umask applies as well. */
static int create(int parent, const struct tree_node *node)
{
    mode_t mode = node->mode & 0777;
    if (S_ISREG(node->mode))
        return openat(parent, node->name, O_WRONLY | O_CREAT | O_EXCL, mode | S_IRUSR);

    if (mkdirat(parent, node->name, mode | S_IRWXU) != 0)
        return -1;
    return openat(parent, node->name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
}

static bool add_to_output(void *context, const struct tree_node *node)
{
    struct output *output = context;
    if (S_ISLNK(node->mode))
        return add_symlink(output, node);

    int fd = create(output->open[output->depth], node);
    if (fd < 0)
        return fail_to_write(output, node);
    output->depth++;
    output->open[output->depth] = fd;
    return true;
}

/* The file's path leads only through folders that this stream has made. */
static bool link_in_output(void *context, const char *name, const struct tree_node *file)
{
    struct output *output = context;
    CLEANUP(buffer_free) struct buffer path = {0};
    export_path_of(file, &path);

    if (linkat(output->open[0], path.data, output->open[output->depth], name, 0) != 0)
        return fail_errno(&output->report->error, "cannot link %s to %.1000s", name, path.data);
    return true;
}

static bool write_to_output(void *context, struct tree_node *file, uint64_t at, size_t size,
                            const void *bytes)
{
    struct output *output = context;
    if (!pwrite_all(output->open[output->depth], bytes, size, at))
        return fail_to_write(output, file);
    file->size = at + size;
    return true;
}

static bool finish_in_output(void *context, struct tree_node *node, uint64_t size)
{
    struct output *output = context;
    int fd = output->open[output->depth];
    output->depth--;

    bool ends_in_hole = node->size < size;
    if (ends_in_hole && ftruncate(fd, (off_t)size) != 0)
        return fail_to_write(output, node);

    const struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, node->mtime};
    if (futimens(fd, times) != 0)
        return fail_to_write(output, node);

    /* NFS reports a full disk only here. */
    if (close(fd) != 0)
        return fail_to_write(output, node);
    return true;
}

/* Case is ignored, as some file systems ignore it. */
static bool is_cordons_name(const char *name)
{
    return strcasecmp(name, OUTPUT_PARTIAL) == 0 || strcasecmp(name, OUTPUT_WHOLE) == 0;
}

void unpack_output(const struct export_source *source, int folder, struct unpack_report *report)
{
    struct output output = {report, .open = {folder}};
    const struct export_sink sink = {
        .context = &output,
        .is_reserved = is_cordons_name,
        .add = add_to_output,
        .link = link_in_output,
        .write = write_to_output,
        .finish = finish_in_output,
    };
    CLEANUP(tree_free) struct tree tree;
    export_read(source, &sink, &tree, report);
}
