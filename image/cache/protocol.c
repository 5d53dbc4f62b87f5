#include "image/cache/protocol.h"

#include <string.h>
#include <unistd.h>

#include "base/channel.h"

#define FIXED_WORDS 3

static bool read_fixed_words(char **words, struct recipe *recipe, struct error *error)
{
    if (strcmp(words[0], CACHE_KIND_PROGRAM) == 0)
        return recipe_of_program(recipe, words[1], error);
    if (strcmp(words[0], CACHE_KIND_CONTAINER) == 0)
        return recipe_of_container(recipe, words[1], words[2], error);

    recipe->may_pull = strcmp(words[2], CACHE_MAY_PULL) == 0;
    return recipe_read(recipe, words[1], STDIN_FILENO, error);
}

bool cache_read_request(char **words, struct recipe *recipe, struct error *error)
{
    size_t count = 0;
    while (words[count])
        count++;
    if (count < FIXED_WORDS)
        return fail(error, "this program is a part of cordon: see `cordon --help`");

    if (!read_fixed_words(words, recipe, error))
        return false;
    const char *const *sources = (const char *const *)words + FIXED_WORDS;
    return recipe_add_sources(recipe, sources, count - FIXED_WORDS, error);
}

int cache_answer(int status, int image, const struct error *error)
{
    struct message answer = {.type = (uint32_t)status, .fds = &image};
    if (status == 0) {
        answer.fd_count = image >= 0;
    } else {
        answer.data = (void *)error->text;
        answer.size = strlen(error->text);
    }
    if (channel_send_message(CACHE_FD_CHANNEL, &answer))
        return status;

    /* Somebody has started it by hand. */
    if (status != 0)
        say("%s", error->text);
    return STATUS_REFUSED;
}
