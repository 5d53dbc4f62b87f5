/*
 * Base images. libarchive parses the tar itself, so an input is what it would find: a line for
 * each entry, "TYPE PATH REST". The types are d, f (REST is the content), l and h (the target of a
 * symbolic or a hard link), and c for a device. An empty line ends a layer.
 */
#include <archive.h>
#include <archive_entry.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "image/base/container.h"
#include "image/base/tar.h"
#include "tests/fuzz/fuzz.h"

static void write_entry(struct archive *tar, char *rest)
{
    char type = *strsep(&rest, " ");
    const char *path = strsep(&rest, " ") ?: "", *text = rest ?: "";
    struct archive_entry *entry = archive_entry_new();
    mode_t kind = type == 'd' ? S_IFDIR : type == 'l' ? S_IFLNK : type == 'c' ? S_IFCHR : S_IFREG;
    archive_entry_set_mode(entry, kind | 07755);
    archive_entry_set_pathname(entry, path);
    archive_entry_set_symlink(entry, type == 'l' ? text : NULL);
    archive_entry_set_hardlink(entry, type == 'h' ? text : NULL);
    archive_entry_set_size(entry, type == 'f' ? (la_int64_t)strlen(text) : 0);
    if (archive_write_header(tar, entry) >= ARCHIVE_WARN && type == 'f')
        archive_write_data(tar, text, strlen(text));
    archive_entry_free(entry);
}

static struct extent write_layer(struct input *input)
{
    int fd = file_of((struct input){0});
    struct archive *tar = archive_write_new();
    archive_write_set_format_gnutar(tar);
    REQUIRE(archive_write_open_fd(tar, fd) == ARCHIVE_OK);
    char *line;
    for (; *(line = input_line(input)); free(line))
        write_entry(tar, line);
    free(line);
    archive_write_free(tar);
    return (struct extent){.fd = fd, .size = (uint64_t)lseek(fd, 0, SEEK_END)};
}

static void require_plain(const struct tree_node *folder)
{
    size_t count;
    struct tree_entry *entries = tree_list(folder, &count);
    for (size_t i = 0; i < count; i++) {
        const char *name = entries[i].name;
        mode_t mode = entries[i].node->mode;
        REQUIRE(!strchr(name, '/') && strcmp(name, "..") != 0 && strncmp(name, ".wh.", 4) != 0);
        REQUIRE(S_ISDIR(mode) || S_ISREG(mode) || S_ISLNK(mode) || S_ISCHR(mode));
        if (S_ISDIR(mode))
            require_plain(entries[i].node);
    }
    free(entries);
}

void fuzz_base(struct input input)
{
    struct error error;
    struct unpacker unpacker = {.spool = file_of((struct input){0}), .error = &error};
    tree_init(&unpacker.tree);
    struct tree_node *root = unpack_new_root(&unpacker);
    for (bool ok = true; ok && input.size;) {
        struct extent tar = write_layer(&input);
        struct tree_node *layer = unpack_new_root(&unpacker);
        struct digest digest;
        ok = tar_unpack_layer(&unpacker, &tar, layer, root, &digest);
        if (ok && container_is_image(layer))
            json_decref(container_unpack(&unpacker, layer, "", root));
        else if (ok)
            ok = unpack_merge(&unpacker, root, layer);
        close(tar.fd);
    }
    require_plain(root);
    tree_free(&unpacker.tree);
    pool_free(&unpacker.pool);
    close(unpacker.spool);
}
