#include "image/cache/protocol.h"

#include <string.h>
#include <unistd.h>

#include "base/channel.h"

enum word {
    WORD_PATH,
    WORD_CONTAINER,
    WORD_PROGRAM,
    WORD_PULL,
    WORD_WANTED,
    WORD_FIRST_SOURCE,
};

static bool read_recipe(char **words, struct recipe *recipe, struct error *error)
{
    recipe->may_pull = *words[WORD_PULL] != '\0';
    if (*words[WORD_PATH])
        return recipe_read(recipe, words[WORD_PATH], STDIN_FILENO, error);
    if (*words[WORD_CONTAINER])
        return recipe_of_container(recipe, words[WORD_CONTAINER], words[WORD_PROGRAM], error);
    return recipe_of_program(recipe, words[WORD_PROGRAM], error);
}

bool cache_read_request(char **words, struct cache_request *request, struct error *error)
{
    size_t count = 0;
    while (words[count])
        count++;
    if (count < WORD_FIRST_SOURCE)
        return fail(error, "this program is a part of cordon: see `cordon --help`");

    request->has_wanted = digest_parse(words[WORD_WANTED], &request->wanted);
    request->has_recipe =
        *words[WORD_PATH] || *words[WORD_CONTAINER] || *words[WORD_PROGRAM] || !request->has_wanted;
    if (!request->has_recipe)
        return true;

    if (!read_recipe(words, &request->recipe, error))
        return false;
    const char *const *sources = (const char *const *)words + WORD_FIRST_SOURCE;
    return recipe_add_sources(&request->recipe, sources, count - WORD_FIRST_SOURCE, error);
}

void cache_request_free(struct cache_request *request)
{
    recipe_free(&request->recipe);
}

bool cache_wants_another(const struct cache_request *request, int image)
{
    struct image opened;
    struct error unused;
    return request->has_wanted && !image_open(&opened, image, &request->wanted, &unused);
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
