/*
 * Images that checkpoints and plans name. Such a file works only with the very image that made it,
 * and after an upgrade its spec no longer builds to that one, since cordon's kernel is in it. So
 * these images are kept outside the cache, in the user's state folder:
 *
 *   DIGEST.image   a second name for the cached file, or a copy of it
 *   DIGEST.users   the paths of the files that name it, each with a NUL
 *
 * An image stays while one of its users is in place. Users can be moved, so the rest stay too,
 * within a limit. An image with no list of users stays for good.
 */
#pragma once

#include "base/sha256.h"

/* KEPT_ADD_COMMAND of image/cache/request.h. `words` follow the command's name. */
int kept_add_main(char **words);

/* Where the image with this digest would be kept, to be freed; or NULL if there is no such place.
 */
char *kept_path(const struct digest *digest);
/* Opens it, or returns -1. */
int kept_open(const struct digest *digest);

/*
 * The first release recorded no users. This moves its images out of the cache, since any of them
 * may have some. Call it before anything there is replaced or evicted.
 */
void kept_adopt_unrecorded(int cache);
