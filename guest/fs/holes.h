/* The holes that a sparse file has on its lower disk. Numbers are of pages in the file. */
#pragma once

#include "guest/abi/erofs.h"
#include "guest/fs/inode.h"

/* Returns room for that many, which the caller fills from the disk at once. */
struct erofs_hole *holes_attach(struct inode *inode, size_t count);
void holes_detach(struct inode *inode);

/* Each gives the first such page from `number` on, or else the end of the file's lower part. */
u64 lower_next_data(const struct inode *inode, u64 number);
u64 lower_next_hole(const struct inode *inode, u64 number);

/* How many pages of the lower part are not holes. */
u64 lower_data_pages(const struct inode *inode);
