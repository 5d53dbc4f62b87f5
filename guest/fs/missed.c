#include "guest/fs/missed.h"

#include "guest/abi/hints.h"
#include "guest/kernel/power.h"
#include "guest/lib/string.h"
#include "guest/mm/heap.h"

#define MISSED_MAX      128 /* the latest are kept, since those came just before the failure */
#define MISSED_PATH_MAX 400

static const char *const system_folders[] = {"/usr/", "/bin/", "/sbin/", "/lib", "/etc/"};

/* Libraries and runtimes try paths with these in them, and carry on without. */
static const char *const probes[] = {
    /* The loader, and the C library's databases */
    "/etc/ld.so.",
    "/etc/ld-musl",
    "/glibc-hwcaps",
    "/etc/nsswitch.conf",
    "/etc/passwd",
    "/etc/group",
    "/etc/host",
    "/etc/resolv.conf",
    "/etc/gai.conf",
    "/etc/localtime",
    "/etc/timezone",
    "/libnss_",
    /* Languages and character sets */
    "/locale",
    "/gconv",
    "/zoneinfo/UTC",
    "/zoneinfo/posixrules",
    /* Settings that are the host's own, and that programs have defaults for */
    "/openssl.cnf",
    "/etc/ssl/",
    "/usr/lib/ssl/",
    "/etc/gnutls",
    "/etc/selinux",
    "/etc/profile",
    "/etc/bash",
    "/etc/inputrc",
    "/etc/terminfo",
    "/etc/gitconfig",
    "/etc/gitattributes",
    "/etc/os-release",
    "/usr/lib/os-release",
    "/etc/machine-id",
    "/etc/mtab",
    "/etc/mime.types",
    /* Python's start */
    "/__pycache__",
    "/sitecustomize",
    "/pyvenv.cfg",
    "/EXTERNALLY-MANAGED",
};

/* Python asks for these whether or not the program needs a package. */
static const char *const probe_endings[] = {"/dist-packages", "/site-packages"};

static char *missed[MISSED_MAX];
static size_t missed_count; /* ever. The next goes to missed_count % MISSED_MAX */

static bool starts_with(const char *text, const char *start)
{
    while (*start && *start == *text) {
        start++;
        text++;
    }
    return !*start;
}

static bool is_in_system_folder(const char *path)
{
    for (size_t i = 0; i < ARRAY_COUNT(system_folders); i++)
        if (starts_with(path, system_folders[i]))
            return true;
    return false;
}

static bool is_probe(const char *path)
{
    for (const char *at = path; *at; at++) {
        if (*at != '/')
            continue;
        for (size_t i = 0; i < ARRAY_COUNT(probes); i++)
            if (starts_with(at, probes[i]))
                return true;
        for (size_t i = 0; i < ARRAY_COUNT(probe_endings); i++)
            if (strcmp(at, probe_endings[i]) == 0)
                return true;
    }
    return false;
}

void missed_note(const char *path)
{
    if (!is_in_system_folder(path) || strlen(path) > MISSED_PATH_MAX || is_probe(path))
        return;
    for (size_t i = 0; i < MIN(missed_count, MISSED_MAX); i++)
        if (strcmp(missed[i], path) == 0)
            return;

    char **slot = &missed[missed_count++ % MISSED_MAX];
    kfree(*slot);
    *slot = kstrdup(path);
}

void missed_report(void)
{
    for (size_t age = 0; age < MIN(missed_count, MISSED_MAX); age++)
        note("%c" HINT_FILE "%s", HINT_MARK, missed[(missed_count - 1 - age) % MISSED_MAX]);
}
