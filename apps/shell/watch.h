/* SHELL_WATCH: the changes in a folder or to a file, from inotify. */
#pragma once

#include "apps/shell/request.h"

void watch_start(const struct request *request);
