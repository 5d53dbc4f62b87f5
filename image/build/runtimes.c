#include "image/build/runtimes.h"

#include <string.h>

#include "base/macros.h"

#define TARGET    "x86_64-linux-gnu"
#define MULTIARCH "/usr/lib/" TARGET "/"

#define SHELL_TOOLS                                                                                \
    "/bin/sh [ awk basename cat chmod cmp cp cut date dd diff dirname du echo env expr false "     \
    "find grep gzip head id install ln ls mkdir mktemp mv od printf pwd readlink realpath rm "     \
    "rmdir sed seq sha256sum sleep sort stat tail tar tee test touch tr true uname uniq wc "       \
    "which xargs yes "

/* What the C library and others open on a program's behalf. */
#define UTF8_LOCALE   "/usr/lib/locale/C.utf8 /usr/lib/locale/C.UTF-8 "
#define TIME_ZONES    "/usr/share/zoneinfo "
#define NETWORK_NAMES "/etc/services /etc/protocols "
#define TERMINALS     "/lib/terminfo /usr/share/terminfo "
#define CHARSETS      MULTIARCH "gconv "

/* clang-format off */
#define C_LINK_FILES                                                                               \
    MULTIARCH "crt1.o " MULTIARCH "Scrt1.o " MULTIARCH "crti.o " MULTIARCH "crtn.o "               \
    MULTIARCH "libc.so " MULTIARCH "libc.a " MULTIARCH "libc_nonshared.a "                         \
    MULTIARCH "libm.so " MULTIARCH "libmvec.so.1 " MULTIARCH "libpthread.a "                       \
    MULTIARCH "libdl.a " MULTIARCH "librt.a " MULTIARCH "libutil.a "                               \
    MULTIARCH "libgcc_s.so.1 " MULTIARCH "libstdc++.so.6 "

static const struct runtime runtimes[] = {
    {
        .names = "python",
        .files = "lib/python% lib64/python% " MULTIARCH "libgcc_s.so.1",
        .data = UTF8_LOCALE TIME_ZONES NETWORK_NAMES TERMINALS "/etc/mime.types /etc/os-release",
        .optional_files = "lib/python3/dist-packages local/lib/python%",
        .marker = "lib/python%/os.py",
        .env = "LANG=C.UTF-8",
    },
    {
        .names = "node nodejs",
        .files = "share/nodejs",
        .optional_files = "lib/node_modules",
    },
    {
        .names = "npm npx npm-cli.js npx-cli.js",
        .tools = "/bin/sh",
        .spawn = true,
    },
    {
        .names = "perl",
        .files = MULTIARCH "perl-base " MULTIARCH "perl " MULTIARCH "perl5 "
                 "share/perl share/perl5 lib/perl5 lib64/perl5",
        .data = UTF8_LOCALE TIME_ZONES NETWORK_NAMES,
    },
    {
        .names = "ruby",
        .files = "lib/ruby " MULTIARCH "ruby lib64/ruby share/ruby share/rubygems",
        .data = UTF8_LOCALE TIME_ZONES NETWORK_NAMES,
    },
    {
        .names = "java javac jar",
        .files = "bin lib conf release",
        .settings = "/etc/@",
        .data = UTF8_LOCALE "/etc/ssl/certs/java/cacerts",
        .marker = "lib/modules",
        .env = "LANG=C.UTF-8",
        .memory = "1GiB",
    },
    {
        .names = "R Rscript",
        .files = "lib/R lib64/R share/R",
        .settings = "/etc/R",
        .data = UTF8_LOCALE TIME_ZONES CHARSETS,
        .optional_files = "local/lib/R",
        .marker = "lib/R/library",
        .tools = SHELL_TOOLS "/bin/bash",
        .env = "LANG=C.UTF-8",
        .spawn = true,
    },
    {
        .names = "php",
        .files = "lib/php lib64/php share/php",
        .settings = "/etc/php/%/cli /etc/php/%/mods-available",
        .data = TIME_ZONES NETWORK_NAMES CHARSETS,
    },
    {
        .names = "git",
        .files = "lib/git-core libexec/git-core share/git-core",
        .tools = "/bin/sh",
        .env = "HOME=/tmp GIT_PAGER=cat",
        .spawn = true,
    },
    {
        .names = "gcc g++",
        .files = "lib/gcc/" TARGET "/% libexec/gcc/" TARGET "/% include " C_LINK_FILES,
        .tools = "as ld",
        .spawn = true,
    },
    {
        .names = "clang clang++",
        .files = "lib/clang /usr/lib/gcc/" TARGET " /usr/include " C_LINK_FILES,
        .marker = "lib/clang",
        .tools = "ld",
        .spawn = true,
    },
    {
        .names = "cargo rustc",
        .files = "lib/rustlib/x86_64-unknown-linux-gnu",
        .marker = "lib/rustlib",
        .tools = "cargo rustc rustdoc",
        .companion = "cc",
        .memory = "2GiB",
        .spawn = true,
    },
    {
        .names = "go",
        .files = "pkg pkg/include src lib go.env VERSION",
        .marker = "pkg/tool",
        .env = "HOME=/tmp CGO_ENABLED=0",
        .spawn = true,
    },
    {
        .names = "sh dash bash ksh mksh zsh make",
        .tools = SHELL_TOOLS,
        .spawn = true,
    },
    {
        .names = "busybox",
        .spawn = true,
    },
};
/* clang-format on */

static bool has_word(const char *words, const char *word, size_t length)
{
    while (*words) {
        size_t next = strcspn(words, " ");
        if (next == length && memcmp(words, word, length) == 0)
            return true;
        words += next;
        words += strspn(words, " ");
    }
    return false;
}

const struct runtime *runtime_find(const char *file_name, const char **version)
{
    if (strncmp(file_name, TARGET "-", strlen(TARGET "-")) == 0)
        file_name += strlen(TARGET "-");

    /* A version is digits and dots at the end, as in python3.11 and gcc-12. */
    size_t length = strlen(file_name);
    while (length > 0 && strchr(".0123456789", file_name[length - 1]))
        length--;
    *version = file_name + length;
    if (length > 0 && file_name[length - 1] == '-')
        length--;

    for (size_t i = 0; i < ARRAY_COUNT(runtimes); i++)
        if (has_word(runtimes[i].names, file_name, length))
            return &runtimes[i];
    return NULL;
}
