/*
 * The image's users, from /etc/passwd and /etc/group. The files are read directly, since a static
 * program cannot load the image's name services.
 */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <sys/types.h>

#define USER_NAME_MAX   256
#define USER_GROUPS_MAX 256

struct user {
    uid_t uid;
    gid_t gid;
    gid_t groups[USER_GROUPS_MAX];
    size_t group_count;
    char name[USER_NAME_MAX]; /* empty for a number that /etc/passwd lacks */
    char home[PATH_MAX];
};

/* `text` is NAME or UID, and perhaps ":" and a group's name or number. False if there is none. */
bool user_find(const char *text, struct user *user);

/* Becomes that user for good. It is safe after vfork. Sets errno. */
bool user_become(const struct user *user);

/* Acts as that user towards files, until user_stop_acting with what it has put in `before`. */
bool user_act_as(const struct user *user, struct user *before);
void user_stop_acting(const struct user *before);

/* The last name that was looked up, since a folder's files mostly have one owner. {0} is empty. */
struct name_cache {
    bool is_filled;
    unsigned id;
    char name[USER_NAME_MAX];
};

/* A name, or else the number as text. */
const char *user_name(struct name_cache *cache, uid_t uid);
const char *group_name(struct name_cache *cache, gid_t gid);
