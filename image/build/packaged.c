#include "image/build/packaged.h"

#include <fnmatch.h>
#include <openssl/evp.h>
#include <string.h>

#include "base/io.h"
#include "base/text.h"

#define SETTINGS_SIZE_MAX (4 * MIB)
#define RECORDS_SIZE_MAX  (64 * MIB)

/* Where the package tools record the MD5 of each file of settings, as they installed it. */
#define DPKG_RECORDS "/var/lib/dpkg/status"
#define UCF_RECORDS  "/var/lib/ucf/hashfile"

/* These differ from host to host, but only say which certificates and algorithms to trust. */
static const char *const public_files[] = {
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/ssl/certs/java/cacerts",
    "/etc/java-*/security/java.security",
};

static bool is_runtime_setting(const char *path)
{
    return path_is_within(path, "/etc/R") || path_is_within(path, "/etc/php") ||
           strncmp(path, "/etc/java-", strlen("/etc/java-")) == 0;
}

/* The text of a file of the host's, read once. Empty if it cannot be read. */
static const char *read_records(struct host *host, const char *path, const char **cached)
{
    if (!*cached) {
        struct buffer text = {0};
        buffer_append_text(&text, "\n");
        bool was_read = read_path(path, &text, RECORDS_SIZE_MAX);
        pool_keep(host->pool, text.data);
        *cached = was_read ? text.data : "";
    }
    return *cached;
}

/* In hexadecimal, or NULL. */
static const char *md5_of(struct host *host, const struct host_file *file)
{
    CLEANUP(buffer_free) struct buffer bytes = {0};
    struct error unused;
    if (!host_read_own(host, file->path, SETTINGS_SIZE_MAX, &bytes, &unused))
        return NULL;

    unsigned char digest[EVP_MAX_MD_SIZE];
    unsigned size;
    if (!EVP_Digest(bytes.data, bytes.size, digest, &size, EVP_md5(), NULL))
        return NULL;

    char *text = pool_new(host->pool, 2 * size + 1);
    text_hex(text, digest, size);
    return text;
}

static bool is_as_shipped(struct host *host, const struct host_file *file)
{
    const char *md5 = md5_of(host, file);
    if (!md5)
        return false;

    const char *dpkg_line = pool_printf(host->pool, "\n %s %s", file->path, md5);
    if (strstr(read_records(host, DPKG_RECORDS, &host->dpkg_records), dpkg_line))
        return true;

    /* Other packages also give ucf files that they have filled in, with passwords among the rest.
     */
    if (!is_runtime_setting(file->path))
        return false;
    const char *ucf_line = pool_printf(host->pool, "\n%s  %s\n", md5, file->path);
    return strstr(read_records(host, UCF_RECORDS, &host->ucf_records), ucf_line) != NULL;
}

bool packaged_allows(struct host *host, const struct host_file *file)
{
    if (!path_is_within(file->path, "/etc"))
        return false;
    if (S_ISDIR(file->stamp.mode))
        return is_runtime_setting(file->path);
    if (!S_ISREG(file->stamp.mode) || !(file->stamp.mode & S_IROTH))
        return false;

    for (size_t i = 0; i < ARRAY_COUNT(public_files); i++)
        if (fnmatch(public_files[i], file->path, FNM_PATHNAME) == 0)
            return true;
    return is_as_shipped(host, file);
}
