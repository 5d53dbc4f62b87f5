/* `cordon-build fill-cache` (image/cache/protocol.h): builds an image, and stores it. */
#pragma once

/* `words` follow the command's name. */
int cache_fill_main(char **words);
