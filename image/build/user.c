#include "image/build/user.h"

#include <stdlib.h>
#include <string.h>

#include "policy/table.h"

#define DATABASE_SIZE_MAX (16 * MIB)

/* What the guest kernel supplies to an image that has none. */
#define DEFAULT_PASSWD "root:x:0:0:root:/root:\nnobody:x:65534:65534:nobody:/nonexistent:\n"
#define DEFAULT_GROUP  "root:x:0:\nnogroup:x:65534:\n"

/* The fields of a line in passwd(5) and group(5). */
enum field {
    FIELD_NAME = 0,
    FIELD_ID = 2,
    FIELD_GROUP = 3,   /* in passwd */
    FIELD_MEMBERS = 3, /* in group */
    FIELD_HOME = 5,
};

static bool read_lines(struct stage *stage, const char *path, const char *fallback,
                       struct list *lines, struct error *error)
{
    const struct tree_node *node = stage_find(stage, path, NULL);
    if (!node || !S_ISREG(node->mode)) {
        *lines = pool_words(&stage->pool, fallback, "\n");
        return true;
    }

    const struct origin *origin = node->data;
    struct extent extent;
    if (origin->size > DATABASE_SIZE_MAX)
        return fail(error, "%s is above the limit of %llu MiB", path, DATABASE_SIZE_MAX / MIB);
    if (!stage_open(stage, origin, &extent, error))
        return false;

    char *text = pool_new(&stage->pool, origin->size + 1);
    bool was_read = extent_read(&extent, text, origin->size, 0);
    if (!stage_close(origin, &extent, error))
        return false;
    if (!was_read)
        return fail_errno(error, "cannot read %s", path);

    *lines = pool_words(&stage->pool, text, "\r\n");
    return true;
}

/* Empty if the line is too short to have it. */
static const char *field_of(struct pool *pool, const char *line, enum field field)
{
    for (unsigned i = 0; i < field; i++) {
        line = strchr(line, ':');
        if (!line)
            return "";
        line++;
    }
    return pool_printf(pool, "%.*s", (int)strcspn(line, ":"), line);
}

static bool parse_id(const char *text, uint32_t *id)
{
    if (*text == '\0' || text[strspn(text, "0123456789")] != '\0')
        return false;

    unsigned long number = strtoul(text, NULL, 10);
    *id = (uint32_t)number;
    return number < UINT32_MAX;
}

/* Sets *id from a number or a name, and *line to its entry or NULL. False for an unknown name. */
static bool find_entry(struct pool *pool, const struct list *lines, const char *wanted,
                       uint32_t *id, const char **line)
{
    uint32_t wanted_id = 0;
    bool is_number = parse_id(wanted, &wanted_id);

    for (size_t i = 0; i < lines->count; i++) {
        *line = lines->items[i];
        if (!parse_id(field_of(pool, *line, FIELD_ID), id))
            continue;
        if (is_number ? *id == wanted_id : strcmp(field_of(pool, *line, FIELD_NAME), wanted) == 0)
            return true;
    }

    *line = NULL;
    *id = wanted_id;
    return is_number;
}

static bool append_memberships(struct pool *pool, const struct list *groups, const char *name,
                               gid_t own, struct buffer *text, struct error *error)
{
    size_t count = 1;
    for (size_t i = 0; i < groups->count; i++) {
        const char *line = groups->items[i];
        struct list members = pool_words(pool, field_of(pool, line, FIELD_MEMBERS), ",");
        uint32_t id;
        if (!list_has_text(&members, name) || !parse_id(field_of(pool, line, FIELD_ID), &id))
            continue;
        if (id == own)
            continue;

        count++;
        if (count > TABLE_USER_GROUPS_MAX)
            return fail(error, "%s is in more than %d groups", name, TABLE_USER_GROUPS_MAX);
        buffer_printf(text, ",%u", id);
    }
    return true;
}

/* Appends ":GID[,GID...]". The first is the user's own. */
static bool append_named_groups(struct pool *pool, const struct list *groups,
                                const struct list *names, struct user *user, struct buffer *text,
                                struct error *error)
{
    if (names->count > TABLE_USER_GROUPS_MAX)
        return fail(error, "a user may be in at most %d groups", TABLE_USER_GROUPS_MAX);

    for (size_t i = 0; i < names->count; i++) {
        const char *name = names->items[i];
        const char *unused;
        uint32_t id;
        if (!find_entry(pool, groups, name, &id, &unused))
            return fail(error, "the image's /etc/group has no group %s: give a number", name);

        buffer_printf(text, "%c%u", i == 0 ? ':' : ',', id);
        if (i == 0)
            user->group = id;
    }
    return true;
}

/* The same, from the user's line in /etc/passwd, which may be NULL. */
static bool append_own_groups(struct pool *pool, const struct list *groups, const char *entry,
                              struct user *user, struct buffer *text, struct error *error)
{
    const char *name = entry ? field_of(pool, entry, FIELD_NAME) : "";
    user->group = 0;
    if (entry && !parse_id(field_of(pool, entry, FIELD_GROUP), &user->group))
        return fail(error, "the line for %s in the image's /etc/passwd has no group", name);

    buffer_printf(text, ":%u", user->group);
    return append_memberships(pool, groups, name, user->group, text, error);
}

bool user_resolve(struct stage *stage, const char *name, struct user *user, struct error *error)
{
    struct pool *pool = &stage->pool;
    struct list users, groups;
    if (!read_lines(stage, "/etc/passwd", DEFAULT_PASSWD, &users, error))
        return false;
    if (!read_lines(stage, "/etc/group", DEFAULT_GROUP, &groups, error))
        return false;

    const char *user_name = field_of(pool, name, 0);
    const char *entry;
    if (!find_entry(pool, &users, *user_name ? user_name : "0", &user->id, &entry))
        return fail(error, "the image's /etc/passwd has no user %s: give a number", user_name);
    CLEANUP(buffer_free) struct buffer text = {0};
    buffer_printf(&text, "%u", user->id);

    /* Groups that are named take the place of all the user's own. */
    struct list named = pool_words(pool, field_of(pool, name, 1), ",");
    bool ok = named.count > 0 ? append_named_groups(pool, &groups, &named, user, &text, error)
                              : append_own_groups(pool, &groups, entry, user, &text, error);
    if (!ok)
        return false;

    const char *home = entry ? field_of(pool, entry, FIELD_HOME) : "";
    bool is_plain_root = user->id == 0 && user->group == 0;
    user->text = is_plain_root ? NULL : pool_printf(pool, "%s:%s", text.data, *home ? home : "/");
    return true;
}
