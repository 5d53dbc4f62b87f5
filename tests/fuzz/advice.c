/* What the builder and the adviser read that a stranger or a guest has had a hand in. */
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/text.h"
#include "image/advice/proposal.h"
#include "image/base/reference.h"
#include "policy/advice.h"
#include "tests/fuzz/fuzz.h"

#define SPEC "cordon: 1\nprogram: /p\ngrants: {a: {url: 'http://a.test', read: [GET /]}}\n"

static void require_public(const char *path)
{
    static const char *const folders[] = {"/usr", "/bin", "/sbin", "/lib", "/etc"};
    CLEANUP(free_text) char *real = realpath(path, NULL);
    struct stat status;
    REQUIRE(real && stat(real, &status) == 0 && status.st_mode & S_IROTH);
    REQUIRE(S_ISREG(status.st_mode) || S_ISDIR(status.st_mode));

    bool is_the_systems = false;
    for (size_t i = 0; i < ARRAY_COUNT(folders); i++)
        is_the_systems |= text_starts_with(real, folders[i]);
    REQUIRE(is_the_systems && !strstr(path, "/../"));
}

static void require_keys_among(const struct node *mapping, const char *const *keys)
{
    REQUIRE(mapping->kind == NODE_MAPPING);
    for (size_t i = 0; i < mapping->count; i += 2)
        REQUIRE(text_is_among(mapping->children[i].text, keys));
}

/* No text of the guest's becomes a key: a secret, an address or a CA would be the prize. */
static void judge_proposal(const struct buffer *text)
{
    struct node proposal;
    REQUIRE(is_safe_to_show(text));
    REQUIRE(
        document_parse(text->data, text->size, &proposal, &(struct place){0}, &(struct error){""}));

    require_keys_among(&proposal,
                       (const char *[]){"cordon", "program", "files", "spawn", "grants", NULL});
    REQUIRE(strcmp(node_get(&proposal, "program")->text, "/p") == 0);

    const struct node *grants = node_get(&proposal, "grants");
    REQUIRE(strcmp(node_get(node_get(grants, "a"), "url")->text, "http://a.test") == 0);
    for (size_t i = 1; i < grants->count; i += 2)
        require_keys_among(&grants->children[i],
                           (const char *[]){"url", "tcp", "read", "write", "websocket", NULL});
    node_free(&proposal);
}

/*
 * The guest's hints, and after each NUL the advice in one denial's notice. The host's files are
 * only asked about, and never opened.
 */
void fuzz_hints(struct input input)
{
    CLEANUP(buffer_free) struct buffer lines = {0}, proposal = {0};
    CLEANUP(hints_free) struct hints hints = {0};
    struct input given = input_until(&input, '\0');
    buffer_append(&lines, given.data, given.size);
    hints_read(&hints, &lines, true);
    for (size_t i = 0; i < hints.files.count; i++)
        require_public(hints.files.items[i]);

    json_t *denials = json_array();
    json_auto_t *facts = json_pack("{so}", "denials", denials);
    while (input.size) {
        given = input_until(&input, '\0');
        json_array_append_new(
            denials, json_sprintf("denied" ADVICE_HEADING "%.*s", (int)given.size, given.data));
    }

    struct table table;
    struct node spec;
    table_from_spec(&table, SPEC);
    REQUIRE(document_parse(SPEC, strlen(SPEC), &spec, &(struct place){0}, &(struct error){""}));
    proposal_make(&proposal, &spec, &table, &hints, facts);
    judge_proposal(&proposal);
    node_free(&spec);
    table_free(&table);
}

/* The value of --image. What skopeo is told must name the same image, and keep its digest. */
void fuzz_reference(struct input input)
{
    CLEANUP(pool_free) struct pool pool = {0};
    CLEANUP(free_text) char *text = xstrndup(input.data, input.size);
    struct reference reference, again;
    struct error error;
    if (!reference_parse(&pool, reference_from_option(&pool, text), &reference, &error))
        return;
    if (reference.kind == REFERENCE_FILE) {
        REQUIRE(*reference.path && strstr(text, reference.path) && !reference.has_digest);
        return;
    }

    const char *locator = reference_locator(&pool, &reference);
    if (!reference_parse(&pool, locator, &again, &error)) {
        REQUIRE(strlen(locator) > 512); /* the defaults have made it too long */
        return;
    }
    REQUIRE(again.kind == reference.kind);
    if (reference.kind == REFERENCE_ENGINE)
        return;

    REQUIRE(strcmp(again.repository, reference.repository) == 0);
    REQUIRE(reference.has_digest == (strchr(text, '@') != NULL));
    REQUIRE(again.has_digest == reference.has_digest);
    if (reference.has_digest)
        REQUIRE(digest_equal(&again.digest, &reference.digest));
    else
        REQUIRE(strcmp(again.tag, reference.tag) == 0);
}
