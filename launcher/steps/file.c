/*
 * Sealing a checkpoint's file, and deciding whether to believe one.
 *
 * Belief runs in a chain. The user's key, or a digest that the user names, vouches for the header.
 * The header's hash vouches for all the rest. Nothing is parsed, and the monitor gets no byte,
 * until that chain is whole. It runs in the launcher, which never looks inside the monitor's part.
 */
#include "launcher/steps/file.h"

#include <sodium.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "base/json.h"
#include "policy/keys.h"
#include "vmm/backend.h"
#include "vmm/cpu.h"
#include "vmm/task.h"

_Static_assert(sizeof(struct key) == crypto_auth_hmacsha256_KEYBYTES, "the whole key is used");

/*
 * From libsodium. OpenSSL's HMAC needs its providers, which would make cordon several times as
 * large, and take about as long to load as a VM takes to start.
 */
bool checkpoint_mac(const void *bytes, size_t size, struct digest *mac, struct error *error)
{
    CLEANUP(key_wipe) struct key key;
    if (!key_load(KEY_CHECKPOINT, &key, error))
        return false;

    /* Here, so that only a task with a checkpoint pays for it. A second call does nothing. */
    if (sodium_init() < 0)
        return fail(error, "cannot start libsodium");
    if (crypto_auth_hmacsha256(mac->bytes, bytes, size, key.bytes) != 0)
        return fail(error, "libsodium cannot compute an HMAC");
    return true;
}

bool checkpoint_hash(int fd, uint64_t start, uint64_t end, struct digest *digest)
{
    /* mmap refuses an empty range. */
    if (end == 0) {
        *digest = sha256_of("", 0);
        return true;
    }

    char *file = mmap(NULL, end, PROT_READ, MAP_SHARED | MAP_POPULATE, fd, 0);
    if (file == MAP_FAILED)
        return false;
    *digest = sha256_of(file + start, end - start);
    return munmap(file, end) == 0;
}

/* The checkpoint's name. */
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
    uint64_t facts_offset = (uint64_t)MAX(length, MONITOR_FILE_OFFSET);
    if (!pwrite_all(fd, text.data, text.size, facts_offset))
        return fail_errno(error, "cannot write the checkpoint");

    struct checkpoint_header header = {
        .magic = CHECKPOINT_MAGIC,
        .version = CHECKPOINT_VERSION,
        .size = facts_offset + text.size,
        .facts_size = text.size,
        .image = *image,
        .cpu = cpu_features(backend_name()),
    };
    if (!checkpoint_hash(fd, sizeof header, header.size, &header.body))
        return fail_errno(error, "cannot write the checkpoint");

    *digest = digest_of(&header);
    if (!checkpoint_mac(digest, sizeof *digest, &header.mac, error))
        return false;

    if (!pwrite_all(fd, &header, sizeof header, 0))
        return fail_errno(error, "cannot write the checkpoint");
    return true;
}

bool checkpoint_read_header(int fd, struct checkpoint_header *header)
{
    if (!pread_exactly(fd, header, sizeof *header, 0))
        return false;
    return memcmp(header->magic, CHECKPOINT_MAGIC, sizeof header->magic) == 0;
}

json_t *checkpoint_read_facts(int fd, const struct checkpoint_header *header, struct error *error)
{
    size_t size = MIN(header->facts_size, CHECKPOINT_FACTS_MAX);
    CLEANUP(buffer_free) struct buffer text = {0};
    if (!pread_exactly(fd, buffer_reserve(&text, size), size, header->size - size))
        return fail_null_errno(error, "it cannot be read");
    return json_parse_object(text.data, size, error);
}

/* The first link of the chain. `named` is the digest that the user gave, or NULL. */
static bool authenticate(struct checkpoint *checkpoint, const struct checkpoint_header *header,
                         const struct digest *named, struct error *error)
{
    checkpoint->digest = digest_of(header);

    struct digest mac;
    bool has_key = checkpoint_mac(&checkpoint->digest, sizeof checkpoint->digest, &mac, error);
    checkpoint->is_own = has_key && digest_equal(&mac, &header->mac);

    /* A named digest is enough by itself, even for a user who can have no key. */
    if (named) {
        if (!digest_equal(named, &checkpoint->digest))
            return fail(error, "its digest is not the one that --from-digest names");
        return true;
    }

    if (!has_key)
        return false;
    if (!checkpoint->is_own)
        return fail(error, "it is damaged, or was not saved with your key. Another user's "
                           "checkpoint needs --from-digest, with the digest that its `save` gave");
    return true;
}

/* Whether it can be resumed with this image, on this host. */
static bool check_fit(const struct checkpoint_header *header, const struct digest *image,
                      struct error *error)
{
    if (!digest_equal(&header->image, image))
        return fail(error, "it was saved from another image, %s",
                    digest_format(&header->image).text);

    struct digest cpu = cpu_features(backend_name());
    if (!digest_equal(&header->cpu, &cpu))
        return fail(error, "it was saved on a CPU with other features, or another KVM backend");
    return true;
}

static bool others_can_change(const struct stat *file)
{
    bool is_strangers = file->st_uid != geteuid() && file->st_uid != 0;
    return is_strangers || (file->st_mode & (S_IWGRP | S_IWOTH));
}

/* Puts a copy in memory in the place of *fd. */
static bool copy_to_memory(int *fd, off_t size)
{
    CLEANUP(close_fd) int original = *fd;
    *fd = memfd_create("checkpoint", MFD_CLOEXEC);

    off_t done = 0;
    while (done < size)
        if (sendfile(*fd, original, &done, (size_t)(size - done)) <= 0)
            return false;
    return true;
}

/* The second link. */
static bool check_body(const struct checkpoint *checkpoint, const struct checkpoint_header *header,
                       const struct stat *file, struct error *error)
{
    if (checkpoint->is_cached && file->st_mtime == 0)
        return true;

    struct digest body;
    if (!checkpoint_hash(checkpoint->fd, sizeof *header, header->size, &body))
        return fail_errno(error, "it cannot be read");

    if (!digest_equal(&body, &header->body))
        return fail(error, "it is damaged");
    return true;
}

bool checkpoint_check(struct checkpoint *checkpoint, const struct digest *image,
                      const struct digest *digest, struct error *error)
{
    struct stat file = file_status(checkpoint->fd);
    if (!S_ISREG(file.st_mode))
        return fail(error, "it is not a checkpoint");

    struct checkpoint_header header;
    if (!checkpoint_read_header(checkpoint->fd, &header))
        return fail(error, "it is not a checkpoint");
    if (header.version != CHECKPOINT_VERSION)
        return fail(error, "it is of another version than this cordon's, %d", CHECKPOINT_VERSION);

    if (!authenticate(checkpoint, &header, digest, error))
        return false;
    if (!check_fit(&header, image, error))
        return false;
    if (header.size != (uint64_t)file.st_size || header.size < MONITOR_FILE_OFFSET)
        return fail(error, "it is damaged: its length is wrong");

    /* The monitor maps the file, so a change after the check would still reach the guest. */
    if (others_can_change(&file)) {
        if (!copy_to_memory(&checkpoint->fd, file.st_size))
            return fail_errno(error, "it cannot be read");
    }
    if (!check_body(checkpoint, &header, &file, error))
        return false;

    checkpoint->facts = checkpoint_read_facts(checkpoint->fd, &header, error);
    return checkpoint->facts != NULL;
}
