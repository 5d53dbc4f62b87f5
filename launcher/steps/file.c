#include "launcher/steps/file.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/json.h"
#include "policy/keys.h"
#include "vmm/backend.h"
#include "vmm/cpu.h"
#include "vmm/task.h"

static struct digest hash_after_key(const struct key *key, uint8_t pad, const void *bytes,
                                    size_t size)
{
    uint8_t block[SHA256_CBLOCK];
    for (size_t i = 0; i < sizeof block; i++)
        block[i] = pad ^ (i < sizeof key->bytes ? key->bytes[i] : 0);
    struct sha256 hash = sha256_begin();
    sha256_add(&hash, block, sizeof block);
    sha256_add(&hash, bytes, size);
    return sha256_end(&hash);
}

/*
 * RFC 2104 over OpenSSL's SHA-256. OpenSSL's own HMAC needs its providers, which would make cordon
 * several times as large, and take about as long to load as a VM takes to start.
 */
bool checkpoint_mac(const void *bytes, size_t size, struct digest *mac, struct error *error)
{
    CLEANUP(key_wipe) struct key key;
    if (!key_load(KEY_CHECKPOINT, &key, error))
        return false;
    struct digest inner = hash_after_key(&key, 0x36, bytes, size);
    *mac = hash_after_key(&key, 0x5c, &inner, sizeof inner);
    return true;
}

bool checkpoint_hash(int fd, uint64_t start, uint64_t end, struct digest *digest,
                     uint64_t *checksum)
{
    char *file = end ? mmap(NULL, end, PROT_READ, MAP_SHARED | MAP_POPULATE, fd, 0) : "";
    if (file == MAP_FAILED)
        return false;
    if (digest)
        *digest = sha256_of(file + start, end - start);
    if (checksum)
        *checksum = XXH3_64bits(file + start, end - start);
    return !end || munmap(file, end) == 0;
}

static struct digest digest_of(const struct checkpoint_header *header)
{
    return sha256_of(header, offsetof(struct checkpoint_header, mac));
}

bool checkpoint_seal(int fd, const struct digest *image, const json_t *facts, struct digest *digest,
                     struct error *error)
{
    CLEANUP(buffer_free) struct buffer text = {0};
    json_append_line(&text, facts);
    off_t length = lseek(fd, 0, SEEK_END);
    uint64_t end = (uint64_t)MAX(length, MONITOR_FILE_OFFSET);
    struct checkpoint_header header = {
        .magic = CHECKPOINT_MAGIC,
        .version = CHECKPOINT_VERSION,
        .size = end + text.size,
        .facts_size = text.size,
        .image = *image,
        .cpu = cpu_features(backend_name()),
    };
    if (!pwrite_all(fd, text.data, text.size, end) ||
        !checkpoint_hash(fd, sizeof header, header.size, &header.body, &header.checksum))
        return fail_errno(error, "cannot write the checkpoint");
    *digest = digest_of(&header);
    return checkpoint_mac(digest, sizeof *digest, &header.mac, error) &&
           (pwrite_all(fd, &header, sizeof header, 0) ||
            fail_errno(error, "cannot write the checkpoint"));
}

bool checkpoint_read_header(int fd, struct checkpoint_header *header)
{
    return pread_exactly(fd, header, sizeof *header, 0) &&
           memcmp(header->magic, CHECKPOINT_MAGIC, sizeof header->magic) == 0;
}

json_t *checkpoint_read_facts(int fd, const struct checkpoint_header *header, struct error *error)
{
    CLEANUP(buffer_free) struct buffer text = {0};
    size_t size = MIN(header->facts_size, CHECKPOINT_FACTS_MAX);
    bool read = pread_exactly(fd, buffer_reserve(&text, size), size, header->size - size) ||
                fail_errno(error, "it cannot be read");
    return read ? json_parse_object(text.data, size, error) : NULL;
}

static bool check_header(struct checkpoint *checkpoint, const struct checkpoint_header *header,
                         const struct digest *image, const struct digest *digest,
                         struct error *error)
{
    if (header->version != CHECKPOINT_VERSION)
        return fail(error, "it is of another version than this cordon's, %d", CHECKPOINT_VERSION);
    struct digest mac, cpu = cpu_features(backend_name());
    checkpoint->digest = digest_of(header);
    bool has_key = checkpoint_mac(&checkpoint->digest, sizeof mac, &mac, error);
    checkpoint->is_own = has_key && digest_equal(&mac, &header->mac);
    if (digest && !digest_equal(digest, &checkpoint->digest))
        return fail(error, "its digest is not the one that --from-digest names");
    if (!digest && !checkpoint->is_own)
        return has_key &&
               fail(error, "it is damaged, or was not saved with your key. Another user's "
                           "checkpoint needs --from-digest, with the digest that its `save` gave");
    if (!digest_equal(&header->image, image))
        return fail(error, "it was saved from another image, %s",
                    digest_format(&header->image).text);
    return digest_equal(&header->cpu, &cpu) ||
           fail(error, "it was saved on a CPU with other features, or another KVM backend");
}

/* The monitor maps the file, so one that somebody else could change is copied before it is checked.
 */
static bool make_stable(int *fd, const struct stat *file)
{
    if ((file->st_uid == geteuid() || file->st_uid == 0) && !(file->st_mode & (S_IWGRP | S_IWOTH)))
        return true;
    int copy = memfd_create("checkpoint", MFD_CLOEXEC);
    off_t done = 0;
    while (done < file->st_size && sendfile(copy, *fd, &done, (size_t)(file->st_size - done)) > 0)
        continue;
    close(*fd);
    *fd = copy;
    return done == file->st_size;
}

bool checkpoint_check(struct checkpoint *checkpoint, const struct digest *image,
                      const struct digest *digest, struct error *error)
{
    struct checkpoint_header header;
    struct stat file = file_status(checkpoint->fd);
    if (!S_ISREG(file.st_mode) || !checkpoint_read_header(checkpoint->fd, &header))
        return fail(error, "it is not a checkpoint");
    if (!check_header(checkpoint, &header, image, digest, error))
        return false;
    if (header.size != (uint64_t)file.st_size || header.size < MONITOR_FILE_OFFSET)
        return fail(error, "it is damaged: its length is wrong");

    struct checkpoint_header found = header;
    bool cached = checkpoint->is_cached;
    if (!make_stable(&checkpoint->fd, &file) ||
        ((!cached || file.st_mtime != 0) &&
         !checkpoint_hash(checkpoint->fd, sizeof header, header.size, cached ? NULL : &found.body,
                          cached ? &found.checksum : NULL)))
        return fail_errno(error, "it cannot be read");
    if (!digest_equal(&found.body, &header.body) || found.checksum != header.checksum)
        return fail(error, "it is damaged");
    return (checkpoint->facts = checkpoint_read_facts(checkpoint->fd, &header, error)) != NULL;
}
