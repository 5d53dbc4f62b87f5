#include "apps/shell/user.h"

#include <grp.h>
#include <pwd.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "apps/shell/shell.h"
#include "base/alloc.h"

#define USERS  "/etc/passwd"
#define GROUPS "/etc/group"

static void close_file(FILE **file)
{
    if (*file)
        fclose(*file);
}

static bool parse_id(const char *text, unsigned *id)
{
    size_t digits = strspn(text, "0123456789");
    if (digits == 0 || text[digits] != '\0')
        return false;

    unsigned long long number = strtoull(text, NULL, 10);
    *id = (unsigned)number;
    return number < UINT32_MAX;
}

/* By name, or if that is NULL by number. The result lasts until the next call. */
static const struct passwd *find_account(const char *name, uid_t uid)
{
    CLEANUP(close_file) FILE *file = fopen(USERS, "re");
    for (const struct passwd *entry; file && (entry = fgetpwent(file));)
        if (name ? strcmp(entry->pw_name, name) == 0 : entry->pw_uid == uid)
            return entry;
    return NULL;
}

static const struct group *find_group(const char *name, gid_t gid)
{
    CLEANUP(close_file) FILE *file = fopen(GROUPS, "re");
    for (const struct group *entry; file && (entry = fgetgrent(file));)
        if (name ? strcmp(entry->gr_name, name) == 0 : entry->gr_gid == gid)
            return entry;
    return NULL;
}

static void add_memberships(struct user *user)
{
    CLEANUP(close_file) FILE *file = fopen(GROUPS, "re");
    for (const struct group *entry; file && (entry = fgetgrent(file));)
        for (char **member = entry->gr_mem; *member; member++)
            if (strcmp(*member, user->name) == 0 && user->group_count < USER_GROUPS_MAX)
                user->groups[user->group_count++] = entry->gr_gid;
}

/* As in a container, a number needs no account, and then has the group 0 and the home "/". */
static bool set_account(struct user *user, const char *name)
{
    bool is_number = parse_id(name, &user->uid);
    const struct passwd *account = find_account(is_number ? NULL : name, user->uid);
    if (!account) {
        strcpy(user->home, "/");
        return is_number;
    }

    user->uid = account->pw_uid;
    user->gid = account->pw_gid;
    snprintf(user->name, sizeof user->name, "%s", account->pw_name);
    snprintf(user->home, sizeof user->home, "%s", account->pw_dir);
    return true;
}

static bool set_group(struct user *user, const char *name)
{
    if (parse_id(name, &user->gid))
        return true;

    const struct group *group = find_group(name, 0);
    if (group)
        user->gid = group->gr_gid;
    return group != NULL;
}

bool user_find(const char *text, struct user *user)
{
    *user = (struct user){0};
    const char *colon = strchrnul(text, ':');
    CLEANUP(free_text) char *name = xstrndup(text, (size_t)(colon - text));
    if (!set_account(user, name))
        return false;
    if (*colon && !set_group(user, colon + 1))
        return false;

    user->groups[user->group_count++] = user->gid;
    if (!*colon && *user->name)
        add_memberships(user);
    return true;
}

/* A shell that is not root may still be asked to be the user that it is. */
static bool is_already(const struct user *user)
{
    return geteuid() != 0 && geteuid() == user->uid && getegid() == user->gid;
}

bool user_become(const struct user *user)
{
    if (is_already(user))
        return true;

    if (setgroups(user->group_count, user->groups) != 0)
        return false;
    if (setgid(user->gid) != 0)
        return false;
    return setuid(user->uid) == 0;
}

bool user_act_as(const struct user *user, struct user *before)
{
    int count = getgroups(USER_GROUPS_MAX, before->groups);
    before->group_count = (size_t)MAX(count, 0);
    before->uid = geteuid();
    before->gid = getegid();
    if (is_already(user))
        return true;

    if (setgroups(user->group_count, user->groups) != 0)
        return false;
    if (setegid(user->gid) != 0)
        return false;
    return seteuid(user->uid) == 0;
}

void user_stop_acting(const struct user *before)
{
    if (before->uid != 0) /* then nothing can have changed */
        return;

    if (seteuid(before->uid) != 0)
        shell_abandon("cannot return to its own user");
    if (setegid(before->gid) != 0)
        shell_abandon("cannot return to its own group");
    setgroups(before->group_count, before->groups);
}

static const char *remember(struct name_cache *cache, unsigned id, const char *name)
{
    cache->is_filled = true;
    cache->id = id;
    if (name)
        snprintf(cache->name, sizeof cache->name, "%s", name);
    else
        snprintf(cache->name, sizeof cache->name, "%u", id);
    return cache->name;
}

const char *user_name(struct name_cache *cache, uid_t uid)
{
    if (cache->is_filled && cache->id == uid)
        return cache->name;

    const struct passwd *account = find_account(NULL, uid);
    return remember(cache, uid, account ? account->pw_name : NULL);
}

const char *group_name(struct name_cache *cache, gid_t gid)
{
    if (cache->is_filled && cache->id == gid)
        return cache->name;

    const struct group *group = find_group(NULL, gid);
    return remember(cache, gid, group ? group->gr_name : NULL);
}
