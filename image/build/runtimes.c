#include "image/build/runtimes.h"

#include <string.h>

#include "base/macros.h"

#define TARGET    "x86_64-linux-gnu"
#define MULTIARCH "/usr/lib/" TARGET "/"

#define SHELL_TOOLS                                                                                \
    "/bin/sh awk basename cat chmod cmp cp cut date dd diff dirname du env expr find grep gzip "   \
    "head id ln ls mkdir mktemp mv od readlink rm rmdir sed seq sha256sum sleep sort stat tail "   \
    "tar tee touch tr uname uniq wc xargs yes"

static const struct runtime runtimes[] = {
    {.names = "python",
     .files = "lib/python% lib64/python% " MULTIARCH "libgcc_s.so.1",
     .optional_files = "lib/python3/dist-packages local/lib/python%",
     .marker = "lib/python%/os.py",
     .env = "LANG=C.UTF-8"},
    {.names = "node nodejs", .files = "share/nodejs", .optional_files = "lib/node_modules"},
    {.names = "perl",
     .files = MULTIARCH "perl-base " MULTIARCH "perl " MULTIARCH
                        "perl5 share/perl share/perl5 lib/perl5 lib64/perl5"},
    {.names = "ruby", .files = "lib/ruby " MULTIARCH "ruby lib64/ruby share/ruby share/rubygems"},
    {.names = "git",
     .files = "lib/git-core libexec/git-core share/git-core",
     .tools = "/bin/sh",
     .env = "HOME=/tmp GIT_PAGER=cat",
     .spawn = true},
    {.names = "gcc g++",
     .files = "lib/gcc/" TARGET "/% libexec/gcc/" TARGET "/% include " MULTIARCH "crt1.o " MULTIARCH
              "Scrt1.o " MULTIARCH "crti.o " MULTIARCH "crtn.o " MULTIARCH "libc.so " MULTIARCH
              "libc.a " MULTIARCH "libc_nonshared.a " MULTIARCH "libm.so " MULTIARCH
              "libmvec.so.1 " MULTIARCH "libpthread.a " MULTIARCH "libdl.a " MULTIARCH
              "librt.a " MULTIARCH "libgcc_s.so.1 " MULTIARCH "libstdc++.so.6",
     .tools = "as ld",
     .spawn = true},
    {.names = "go",
     .files = "pkg pkg/include src lib go.env VERSION",
     .marker = "pkg/tool",
     .env = "HOME=/tmp CGO_ENABLED=0",
     .spawn = true},
    {.names = "sh dash bash ksh mksh zsh make", .tools = SHELL_TOOLS, .spawn = true},
    {.names = "busybox", .spawn = true},
};

static bool has_word(const char *words, const char *word, size_t length)
{
    for (size_t next; *words; words += next + (words[next] == ' ')) {
        next = strcspn(words, " ");
        if (next == length && memcmp(words, word, length) == 0)
            return true;
    }
    return false;
}

const struct runtime *runtime_find(const char *file_name, const char **version)
{
    static const struct runtime plain = {0};
    if (strncmp(file_name, TARGET "-", sizeof TARGET) == 0)
        file_name += sizeof TARGET;
    size_t length = strcspn(file_name, "-0123456789");
    *version = file_name + length + (file_name[length] == '-');
    if ((*version)[strspn(*version, ".0123456789")])
        return &plain; /* another program, such as git-lfs */
    for (size_t i = 0; i < ARRAY_COUNT(runtimes); i++)
        if (has_word(runtimes[i].names, file_name, length))
            return &runtimes[i];
    return &plain;
}
