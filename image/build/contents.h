/* Copies the stage's files into an EROFS root, and learns their digests on the way. */
#pragma once

#include "image/build/stage.h"
#include "image/erofs_writer.h"

bool contents_write(struct stage *stage, struct erofs_writer *writer, struct error *error);
