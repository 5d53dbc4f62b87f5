/*
 * An output is made one name at a time, each in a folder that was itself just made and is held
 * open. Nothing is ever replaced, and no link is followed.
 */
#include "launcher/files/unpack.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "guest/abi/export.h"
#include "image/erofs_writer.h"

struct unpacker {
    struct unpack_report *report;
    int open[EXPORT_DEPTH_MAX + 2]; /* an output's root, the folders on the way, and then a file */
    size_t depth;                   /* the index of the last of them */
    struct erofs_writer writer;     /* a volume's */
};

/* Appends a node's path from the root, without a leading slash, and returns the buffer's text. */
static const char *path_of(const struct tree_node *node, struct buffer *path)
{
    if (node->parent->name) {
        path_of(node->parent, path);
        buffer_append_text(path, "/");
    }
    buffer_append_text(path, node->name);
    return path->data;
}

static bool fail_on(struct unpacker *output, const struct tree_node *node)
{
    CLEANUP(buffer_free) struct buffer path = {0};
    return fail_errno(&output->report->error, "cannot write %.1000s", path_of(node, &path));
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

static bool leave_out(struct unpacker *output, const struct tree_node *link)
{
    CLEANUP(buffer_free) struct buffer path = {0};
    if (!output->report->left_out++)
        error_set(&output->report->error, false,
                  "the symbolic link %.500s -> %.500s, which could lead outside the folder",
                  path_of(link, &path), link->target);
    return true;
}

static bool check_name(struct unpacker *output, const char *name)
{
    /* Without regard to case, as some file systems are. */
    return output->depth ||
           (strcasecmp(name, OUTPUT_PARTIAL) != 0 && strcasecmp(name, OUTPUT_WHOLE) != 0) ||
           fail(&output->report->error, "the name %s is cordon's own", name);
}

/* The owner can always read a file and use a folder. The umask applies as well. */
static bool add_to_output(struct unpacker *output, const struct tree_node *node)
{
    int parent = output->open[output->depth], fd = -1;
    mode_t mode = node->mode & 0777;
    if (!check_name(output, node->name))
        return false;
    if (S_ISLNK(node->mode) && !link_stays_inside(node->target, output->depth))
        return leave_out(output, node);
    if (S_ISLNK(node->mode))
        return symlinkat(node->target, parent, node->name) == 0 || fail_on(output, node);
    if (S_ISREG(node->mode))
        fd = openat(parent, node->name, O_WRONLY | O_CREAT | O_EXCL, mode | S_IRUSR);
    else if (mkdirat(parent, node->name, mode | S_IRWXU) == 0)
        fd = openat(parent, node->name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
    output->open[++output->depth] = fd;
    return fd >= 0 || fail_on(output, node);
}

static bool link_in_output(struct unpacker *output, const char *name, const struct tree_node *file)
{
    CLEANUP(buffer_free) struct buffer path = {0};
    int root = output->open[0], folder = output->open[output->depth];
    return check_name(output, name) &&
           (linkat(root, path_of(file, &path), folder, name, 0) == 0 ||
            fail_errno(&output->report->error, "cannot link %s to %.1000s", name, path.data));
}

static bool write_to_output(struct unpacker *output, struct tree_node *file, uint64_t at,
                            size_t size, const void *bytes)
{
    file->size = at + size;
    return pwrite_all(output->open[output->depth], bytes, size, at) || fail_on(output, file);
}

static bool finish_in_output(struct unpacker *output, struct tree_node *node, uint64_t size)
{
    int fd = output->open[output->depth--];
    bool done = (node->size == size || ftruncate(fd, (off_t)size) == 0) &&
                futimens(fd, (struct timespec[]){{.tv_nsec = UTIME_OMIT}, node->mtime}) == 0;
    return (close(fd) == 0 && done) || fail_on(output, node); /* NFS reports a full disk here */
}

void unpack_output(int stream, int folder, uint64_t quota, struct unpack_report *report)
{
    struct unpacker output = {report, .open = {folder}};
    struct export_sink sink = {&output, add_to_output, link_in_output, write_to_output,
                               finish_in_output};
    CLEANUP(tree_free) struct tree tree;
    export_read(stream, quota, &sink, &tree, report);
}

/* EROFS does not record holes, so those of the last volume come back as zeros. */
static bool extend_in_volume(struct unpacker *volume, struct tree_node *node, uint64_t size)
{
    return erofs_append(&volume->writer, node, NULL, size - node->size, &volume->report->error);
}

static bool write_to_volume(struct unpacker *volume, struct tree_node *file, uint64_t at,
                            size_t size, const void *bytes)
{
    return extend_in_volume(volume, file, at) &&
           erofs_append(&volume->writer, file, bytes, size, &volume->report->error);
}

/* Here any link is safe, since only a guest will ever follow it. */
void unpack_volume(int stream, int file, uint64_t quota, struct unpack_report *report)
{
    struct unpacker volume = {report, .writer.fd = file};
    struct export_sink sink = {&volume, .write = write_to_volume, .finish = extend_in_volume};
    CLEANUP(tree_free) struct tree tree;
    export_read(stream, quota, &sink, &tree, report);
    if (report->result == EXPORT_WHOLE && !erofs_finish(&volume.writer, &tree, &report->error))
        report->result = EXPORT_FAILED;
}
