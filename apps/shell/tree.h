/*
 * SHELL_PACK and SHELL_UNPACK: a whole folder as one stream, in the form of guest/abi/export.h.
 *
 * Each runs in a child of the shell, so it may block, and its channel is like a command's. It
 * writes paths to stderr, each with a NUL: those that it leaves out, and last the one at which it
 * fails. Its exit status is that errno, or 0.
 */
#pragma once

#include "base/buffer.h"

#define TREE_CHUNK_SIZE (256 * KIB)

/* Writes the folder's tree to stdout. Links stay links, and special files are left out. */
void tree_pack(const char *path);

/* Reads a tree from stdin into the folder, which is made if need be. Its other entries stay. */
void tree_unpack(const char *path);

void tree_tell_path(const struct buffer *path);
_Noreturn void tree_fail(const struct buffer *path);

/* Makes a path that has grown end where it did. */
void tree_cut_path(struct buffer *path, size_t size);
