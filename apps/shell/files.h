/* The requests that read and change files. protocol.h says what each takes. */
#pragma once

#include "apps/shell/request.h"

void file_read(const struct request *request);
void file_write(const struct request *request);
void file_make_folder(const struct request *request);
void file_remove(const struct request *request);
void file_move(const struct request *request);
void file_space(const struct request *request);
