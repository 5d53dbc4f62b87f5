/*
 * An output is made one name at a time, each in a folder that was itself just made and is held
 * open. Nothing is ever replaced, and no link is followed.
 */
#include "cli/files/unpack.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/io.h"
#include "guest/abi/export.h"
#include "image/erofs_writer.h"

struct output {
    int folders[EXPORT_DEPTH_MAX + 1];
    size_t depth;
    int file;
    uint64_t file_filled;
    struct unpack_report *report;
};

static bool fail_on(const struct tree_node *node, struct error *error)
{
    struct buffer path = {0};
    export_path(node, &path);
    error_set(error, true, "cannot write %.1000s", path.data);
    buffer_free(&path);
    return false;
}

/*
 * A target may climb only at its start, through real folders, and no higher than the root. After a
 * name, ".." could undo another link, so it is refused there. From then on each step goes down, or
 * through a link that has passed this same test.
 */
static bool link_stays_inside(const char *target, size_t depth)
{
    if (*target == '/')
        return false;
    for (size_t length; *target; target += length + strspn(target + length, "/")) {
        length = strcspn(target, "/");
        if (length == 2 && memcmp(target, "..", 2) == 0) {
            if (!depth--)
                return false;
        } else if (length != 1 || *target != '.') {
            depth = 0;
        }
    }
    return true;
}

static bool leave_out(struct output *output, const struct tree_node *link)
{
    if (output->report->left_out++)
        return true;
    struct buffer path = {0};
    export_path(link, &path);
    error_set(&output->report->error, false,
              "the symbolic link %.500s -> %.500s, which could lead outside the folder", path.data,
              link->target);
    buffer_free(&path);
    return true;
}

static bool check_name(const struct output *output, const char *name, struct error *error)
{
    /* Without regard to case, as some file systems are. */
    return output->depth ||
           (strcasecmp(name, OUTPUT_PARTIAL) != 0 && strcasecmp(name, OUTPUT_WHOLE) != 0) ||
           fail(error, "the name %s is cordon's own", name);
}

static bool set_time(int fd, const struct tree_node *node)
{
    return futimens(fd, (struct timespec[]){{.tv_nsec = UTIME_OMIT}, node->mtime}) == 0;
}

/* The owner can always read a file and use a folder. The umask applies as well. */
static bool add_to_output(void *context, const struct tree_node *node, struct error *error)
{
    struct output *output = context;
    const char *name = node->data;
    int parent = output->folders[output->depth];
    mode_t mode = node->mode & 0777;
    if (!check_name(output, name, error))
        return false;
    if (S_ISLNK(node->mode)) {
        if (!link_stays_inside(node->target, output->depth))
            return leave_out(output, node);
        return symlinkat(node->target, parent, name) == 0 || fail_on(node, error);
    }
    if (S_ISREG(node->mode)) {
        output->file_filled = 0;
        output->file = openat(parent, name, O_WRONLY | O_CREAT | O_EXCL, mode | S_IRUSR);
        return output->file >= 0 || fail_on(node, error);
    }
    int folder = mkdirat(parent, name, mode | S_IRWXU) == 0
                     ? openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW)
                     : -1;
    output->folders[++output->depth] = folder;
    return folder >= 0 || fail_on(node, error);
}

static bool link_in_output(void *context, const char *name, const struct tree_node *file,
                           struct error *error)
{
    struct output *output = context;
    struct buffer path = {0};
    export_path(file, &path);
    bool linked =
        check_name(output, name, error) &&
        (linkat(output->folders[0], path.data, output->folders[output->depth], name, 0) == 0 ||
         fail_errno(error, "cannot link %s to %.1000s", name, path.data));
    buffer_free(&path);
    return linked;
}

static bool write_to_output(void *context, struct tree_node *file, uint64_t offset,
                            const void *bytes, size_t size, struct error *error)
{
    struct output *output = context;
    output->file_filled = offset + size;
    return pwrite_all(output->file, bytes, size, offset) || fail_on(file, error);
}

static bool finish_in_output(void *context, struct tree_node *node, uint64_t size,
                             struct error *error)
{
    struct output *output = context;
    bool is_file = S_ISREG(node->mode);
    int fd = is_file ? output->file : output->folders[output->depth--];
    bool done = (!is_file || output->file_filled == size || ftruncate(fd, (off_t)size) == 0) &&
                set_time(fd, node);
    output->file = -1;
    return (close(fd) == 0 && done) || fail_on(node, error); /* NFS reports a full disk here */
}

void unpack_output(int stream, int folder, uint64_t quota, struct unpack_report *report)
{
    struct output output = {.folders = {folder}, .file = -1, .report = report};
    struct export_sink sink = {&output, add_to_output, link_in_output, write_to_output,
                               finish_in_output};
    struct tree tree;
    tree_init(&tree);
    report->result = export_read(stream, quota, &sink, &tree, &report->totals, &report->error);
    export_tree_free(&tree);
}

/* EROFS does not record holes, so those of the last volume come back as zeros. */
static bool write_to_volume(void *writer, struct tree_node *file, uint64_t offset,
                            const void *bytes, size_t size, struct error *error)
{
    return erofs_append(writer, file, NULL, offset - file->size, error) &&
           erofs_append(writer, file, is_all_zero(bytes, size) ? NULL : bytes, size, error);
}

static bool finish_in_volume(void *writer, struct tree_node *node, uint64_t size,
                             struct error *error)
{
    return erofs_append(writer, node, NULL, size - node->size, error);
}

/* Here any link is safe, since only a guest will ever follow it. */
void unpack_volume(int stream, int file, uint64_t quota, struct unpack_report *report)
{
    struct erofs_writer writer = {.fd = file};
    struct export_sink sink = {&writer, .write = write_to_volume, .finish = finish_in_volume};
    struct tree tree;
    tree_init(&tree);
    report->result = export_read(stream, quota, &sink, &tree, &report->totals, &report->error);
    if (report->result == EXPORT_WHOLE && !erofs_finish(&writer, &tree, &report->error))
        report->result = EXPORT_FAILED;
    export_tree_free(&tree);
}
