/*
 * The stream on an export console: the tree at the grant's path, sent once, as the task ends.
 *
 *   stream = export_header, [EXPORT_BASE], entry..., EXPORT_END
 *          | export_header, EXPORT_UNCHANGED
 *   entry  = EXPORT_FOLDER, entry..., EXPORT_END
 *          | EXPORT_FILE, EXPORT_DATA...
 *          | EXPORT_SYMLINK
 *          | EXPORT_LINK
 *
 * So the walk is depth first, the root itself is not sent, and the root's EXPORT_END ends the
 * stream. Each record is a struct export_record, then name_size bytes of name, then a payload if
 * its type has one. Numbers are little-endian, nothing is padded, and unused fields are zero.
 *
 * A name is one path component: not empty, "." or "..", without "/" or NUL, and not used twice in
 * its folder. Entries may come in any order. Special files cannot be sent.
 *
 * A volume's tree that begins with EXPORT_BASE need not send data that its lower disk has. A file
 * whose `offset` is not 0 is kept: it lies on that disk from that block on, and its EXPORT_DATA
 * records have no payload.
 *
 * If the base's `offset` is EXPORT_PATCHES, no name has changed, and the tree holds only patches.
 * Each is an entry of the root, whose name is a nid of the lower disk in decimal, with leading
 * zeros to one length. It gives that inode its mode and time, and a file its data, which is not
 * kept.
 *
 * The quota counts the sizes of files, holes included, and of symlink targets. The host refuses a
 * stream that breaks any rule here, though it does not look at every unused field. An entry that is
 * past the limit on depth, path or targets is left out, and the rest is kept.
 *
 * A kernel may offer one buffer on the console's receive queue, and need not notify it. When the
 * host stops the task, it uses that buffer to ask for the tree. The kernel then runs the program no
 * further, sends the trees that were asked for, and powers off. Whether it was asked or not, a
 * guest that has begun to send has no more standard streams or network, and must keep sending.
 */
#pragma once

#include <stdint.h>

#define EXPORT_MAGIC   0x54525058 /* "XPRT" */
#define EXPORT_VERSION 1

#define EXPORT_NAME_MAX    255
#define EXPORT_TARGET_MAX  4095
#define EXPORT_PATH_MAX    4095 /* an entry's path from the root, with its slashes */
#define EXPORT_DEPTH_MAX   256  /* folders open at once, besides the root */
#define EXPORT_ENTRIES_MAX 1000000
#define EXPORT_TARGETS_MAX 0x4000000 /* the bytes of all symlink targets together */

/* An entry takes room on the host even when it is empty, so a small quota allows fewer. */
static inline uint64_t export_entries_allowed(uint64_t quota)
{
    uint64_t allowed = 10000 + quota / 128;
    return allowed < EXPORT_ENTRIES_MAX ? allowed : EXPORT_ENTRIES_MAX;
}

/* A volume whose files are kept only grows. Past this size it has to be sent with all its data. */
static inline uint64_t export_base_max(uint64_t quota)
{
    return quota + export_entries_allowed(quota) * 4096;
}

struct export_header {
    uint32_t magic;
    uint32_t version;
};

enum export_type {
    EXPORT_FOLDER = 1, /* name, mode, mtime */
    EXPORT_FILE,       /* name, mode, mtime, size. What no EXPORT_DATA covers is a hole. */
    EXPORT_DATA,       /* `size` > 0 bytes of payload at `offset`, past all earlier data */
    EXPORT_SYMLINK,    /* name, mtime; the payload is the target, of `size` bytes */
    EXPORT_LINK,       /* name: a hard link to the EXPORT_FILE numbered `offset`, from 0 */
    EXPORT_END,
    EXPORT_UNCHANGED, /* a volume is as it was at the start */
    EXPORT_BASE,      /* `size` is the lower disk's, which is at most export_base_max */
};

#define EXPORT_PATCHES 1

struct export_record {
    uint8_t type;
    uint8_t name_size;
    uint16_t mode; /* permission bits; the host keeps only 0777 */
    uint32_t mtime_ns;
    int64_t mtime; /* seconds */
    uint64_t size;
    uint64_t offset;
};
