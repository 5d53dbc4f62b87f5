/* The stream of guest/abi/export.h, which is put together in grant_buffer. */
#pragma once

#include "guest/abi/export.h"
#include "guest/drivers/virtio.h"
#include "guest/fs/dentry.h"

struct exporter {
    struct virtio_device *console;
    size_t used; /* of grant_buffer */
    u32 file_count;
    bool keeps_files;
    struct dentry *folder; /* the innermost that is open */
};

void export_put(struct exporter *exporter, const void *bytes, size_t size);
void export_flush(struct exporter *exporter);

void export_record(struct exporter *exporter, struct export_record record, const char *name);
/* A record that has only a type. */
void export_mark(struct exporter *exporter, u8 type);
/* An EXPORT_DATA without its payload. */
void export_range(struct exporter *exporter, u64 start, u64 end);
/* A file with its data, a link, or a folder, which is left open. Of others it tells the user. */
void export_entry(struct exporter *exporter, const char *name, struct inode *inode);

/* Whether the lower disk has all of the file's data as it is now, whatever else has changed. */
bool has_stored_data(struct inode *inode);

/* Each sends all that follows the header or the base. The second may decline, and send nothing. */
void export_tree(struct exporter *exporter, const struct mount *mount);
bool export_patches(struct exporter *exporter, const struct mount *mount);
