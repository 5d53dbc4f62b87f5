/* Programs and shared libraries: bringing in, at once, what starting them is sure to need. */
#pragma once

#include "guest/mm/space.h"

enum object_kind {
    OBJECT_PROGRAM, /* or its interpreter */
    OBJECT_LIBRARY,
};

/*
 * `address` is in the last segment of an object that has just been mapped. The others are the
 * private regions of the same file before it. It is only a guess that they are an object at all,
 * and a wrong one costs only time.
 */
void object_prepare(struct space *space, uaddr address, enum object_kind kind);
