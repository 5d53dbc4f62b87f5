/*
 * cordon-cache: from a recipe to its image, as image/cache/request.h asks. It is static and small,
 * so that a hit costs little more than its stamps. On a miss it becomes cordon-build. It also keeps
 * the images of checkpoints, since every fork waits for that.
 */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/process.h"
#include "image/cache/entry.h"
#include "image/cache/kept.h"
#include "image/cache/protocol.h"
#include "policy/keys.h"

/* Returns only on failure. */
static void become_builder(const char *builder, int argc, char **argv, const struct recipe *recipe,
                           struct error *error)
{
    const char **words = xcalloc((size_t)argc + 2, sizeof *words);
    words[0] = builder;
    words[1] = CACHE_FILL_COMMAND;
    memcpy(words + 2, argv + 1, (size_t)(argc - 1) * sizeof *words);

    /* The spec may have come through a pipe, which cannot be read twice. */
    int text = memory_file("spec", recipe->text.data, recipe->text.size);
    if (text >= 0 && dup2(text, STDIN_FILENO) >= 0)
        execv(builder, (char **)words);

    error_set(error, true, "cannot start %s", builder);
    free(words);
}

/* Returns the image's descriptor, or -1. */
static int find_image(int argc, char **argv, struct error *error)
{
    CLEANUP(cache_request_free) struct cache_request request = {0};
    if (!cache_read_request(argv + 1, &request, error))
        return -1;
    CLEANUP(free_text) char *builder = process_find_helper("cordon-build", error);
    if (!builder)
        return -1;

    int image = -1;
    if (request.has_recipe) {
        struct digest key = entry_key(&request.recipe, builder);
        image = entry_open(cache_open_folder(CACHE_FOLDER, error), &key);
    } else {
        image = kept_open(&request.wanted);
    }
    if (image >= 0 && !cache_wants_another(&request, image))
        return image;

    become_builder(builder, argc, argv, &request.recipe, error);
    return -1;
}

int main(int argc, char **argv)
{
    /* A request for an image has more words, and so may name a spec that is called the same. */
    if (argc == 3 && strcmp(argv[1], KEPT_ADD_COMMAND) == 0)
        return kept_add_main(argv + 2);

    struct error error;
    int image = find_image(argc, argv, &error);
    return cache_answer(image < 0 ? STATUS_REFUSED : 0, image, &error);
}
