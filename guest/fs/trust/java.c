/*
 * A JKS file is a magic number, a version and a count, then its entries, and then a SHA-1 of the
 * password and all that came before. Since Java 18 the JDK ships PKCS #12 instead (RFC 7292), with
 * no password and no MAC. Either way one entry goes after the last, and the framing is made again.
 */
#include "guest/fs/trust/java.h"

#include "guest/fs/cache.h"
#include "guest/kernel/boot.h"
#include "guest/lib/format.h"
#include "guest/lib/sha1.h"
#include "guest/lib/string.h"
#include "guest/mm/heap.h"

/* It is edited in one piece of the heap. A distribution's is a fifth of this. */
#define STORE_SIZE_MAX (KALLOC_MAX - 64 * KIB)

#define JKS_START          "\xfe\xed\xfe\xed\0\0\0\2"
#define JKS_COUNT_OFFSET   8
#define JKS_ENTRIES_OFFSET 12
#define JKS_TRUSTED_ENTRY  2

/* The password that every `cacerts` has, as UTF-16, and the format's fixed words. */
#define JKS_CHECK_PREFIX "\0c\0h\0a\0n\0g\0e\0i\0tMighty Aphrodite"

enum der_tag {
    DER_OCTETS = 0x04,
    DER_SEQUENCE = 0x30,
    DER_EXPLICIT = 0xa0,
};

/* Whole DER elements. */
#define VERSION_3    "\x02\x01\x03"
#define OID_DATA     "\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x07\x01"
#define OID_CERT_BAG "\x06\x0b\x2a\x86\x48\x86\xf7\x0d\x01\x0c\x0a\x01\x03"
#define OID_X509     "\x06\x0a\x2a\x86\x48\x86\xf7\x0d\x01\x09\x16\x01"

/* Java trusts only a certificate that has the attribute 2.16.840.1.113894.746875.1.1. */
#define TRUSTED_FOR_ANY_USE                                                                        \
    "\x31\x18\x30\x16\x06\x0c\x60\x86\x48\x01\x86\xf9\x66\xad\xca\x7b\x01\x01"                     \
    "\x31\x06\x06\x04\x55\x1d\x25\x00"

struct bytes {
    const u8 *data;
    size_t size;
};

#define BYTES(literal) ((struct bytes){(const u8 *)(literal), sizeof(literal) - 1})

static void append(struct text *out, struct bytes bytes)
{
    text_append(out, bytes.data, bytes.size);
}

static void append_big_endian(struct text *out, u64 number, unsigned size)
{
    while (size-- > 0)
        text_append(out, &(u8){(u8)(number >> 8 * size)}, 1);
}

static u64 read_big_endian(const u8 *bytes, size_t size)
{
    u64 number = 0;
    for (size_t i = 0; i < size; i++)
        number = number << 8 | bytes[i];
    return number;
}

/* Takes the prefix off, if the bytes start with it. */
static bool skip(struct bytes *bytes, struct bytes prefix)
{
    if (bytes->size < prefix.size || memcmp(bytes->data, prefix.data, prefix.size) != 0)
        return false;
    bytes->data += prefix.size;
    bytes->size -= prefix.size;
    return true;
}

static void decode_pem(const char *pem, struct text *der)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    u32 bits = 0;
    unsigned count = 0;

    for (const char *at = strchr(pem, '\n'); at && *at && *at != '-'; at++) {
        const char *digit = strchr(digits, *at);
        if (!digit)
            continue;

        bits = bits << 6 | (u32)(digit - digits);
        count += 6;
        if (count >= 8) {
            count -= 8;
            append_big_endian(der, bits >> count, 1);
        }
    }
}

static void jks_checksum(const void *bytes, size_t size, u8 checksum[SHA1_SIZE])
{
    struct sha1 hash = sha1_begin();
    sha1_add(&hash, JKS_CHECK_PREFIX, sizeof JKS_CHECK_PREFIX - 1);
    sha1_add(&hash, bytes, size);
    sha1_end(&hash, checksum);
}

static void append_jks_text(struct text *out, const char *text)
{
    append_big_endian(out, strlen(text), 2);
    text_append(out, text, strlen(text));
}

static bool extend_jks(struct bytes old, struct bytes certificate, struct text *new)
{
    struct bytes rest = old;
    if (old.size < JKS_ENTRIES_OFFSET + SHA1_SIZE || !skip(&rest, BYTES(JKS_START)))
        return false;

    /* With another password, a new checksum would spoil the file for whoever has that. */
    u8 checksum[SHA1_SIZE];
    size_t end = old.size - SHA1_SIZE;
    jks_checksum(old.data, end, checksum);
    if (memcmp(checksum, old.data + end, SHA1_SIZE) != 0)
        return false;

    u64 count = read_big_endian(old.data + JKS_COUNT_OFFSET, 4);
    append(new, BYTES(JKS_START));
    append_big_endian(new, count + 1, 4);
    text_append(new, old.data + JKS_ENTRIES_OFFSET, end - JKS_ENTRIES_OFFSET);

    char alias[32];
    snprintf(alias, sizeof alias, HOST_NAME "-%lu", count);
    append_big_endian(new, JKS_TRUSTED_ENTRY, 4);
    append_jks_text(new, alias);
    append_big_endian(new, 0, 8); /* when it was added */
    append_jks_text(new, "X.509");
    append_big_endian(new, certificate.size, 4);
    append(new, certificate);

    jks_checksum(new->data, new->size, checksum);
    text_append(new, checksum, sizeof checksum);
    return true;
}

/* Steps into an element, which must have this tag and be all that is left. */
static bool der_enter(struct bytes *bytes, enum der_tag tag)
{
    if (bytes->size < 2 || bytes->data[0] != tag)
        return false;

    size_t head = 2;
    u64 length = bytes->data[1];
    if (length & 0x80) {
        head += length & 0x7f;
        if (head > bytes->size)
            return false;
        length = read_big_endian(bytes->data + 2, head - 2);
    }

    bytes->data += head;
    bytes->size -= head;
    return length == bytes->size;
}

/* Makes the text the end of a new element, whose contents start with `first`. */
static void der_wrap(struct text *text, enum der_tag tag, struct bytes first)
{
    size_t length = first.size + text->size;
    unsigned length_size = 1;
    while (length >> 8 * length_size)
        length_size++;

    struct text outer = {0};
    append_big_endian(&outer, tag, 1);
    if (length >= 0x80)
        append_big_endian(&outer, 0x80 | length_size, 1);
    append_big_endian(&outer, length, length_size);
    append(&outer, first);
    text_append(&outer, text->data, text->size);

    kfree(text->data);
    *text = outer;
}

/* Turns the text into a structure of the form SEQUENCE {type, [0] OCTET STRING {text}}. */
static void wrap_typed_octets(struct text *text, struct bytes type)
{
    der_wrap(text, DER_OCTETS, BYTES(""));
    der_wrap(text, DER_EXPLICIT, BYTES(""));
    der_wrap(text, DER_SEQUENCE, type);
}

/* Finds the contents of the AuthenticatedSafe. A MAC after it would make the lengths disagree. */
static bool enter_pkcs12(struct bytes *bytes)
{
    if (!der_enter(bytes, DER_SEQUENCE) || !skip(bytes, BYTES(VERSION_3)))
        return false;
    if (!der_enter(bytes, DER_SEQUENCE) || !skip(bytes, BYTES(OID_DATA)))
        return false;
    if (!der_enter(bytes, DER_EXPLICIT) || !der_enter(bytes, DER_OCTETS))
        return false;
    return der_enter(bytes, DER_SEQUENCE);
}

static bool extend_pkcs12(struct bytes old, struct bytes certificate, struct text *new)
{
    if (!enter_pkcs12(&old))
        return false;

    /* From the inside out: a CertBag, in a SafeBag, in a SafeContents, in a ContentInfo. */
    append(new, certificate);
    wrap_typed_octets(new, BYTES(OID_X509));
    der_wrap(new, DER_EXPLICIT, BYTES(""));
    append(new, BYTES(TRUSTED_FOR_ANY_USE));
    der_wrap(new, DER_SEQUENCE, BYTES(OID_CERT_BAG));
    der_wrap(new, DER_SEQUENCE, BYTES(""));
    wrap_typed_octets(new, BYTES(OID_DATA));

    /* That follows the old ones in the AuthenticatedSafe. */
    der_wrap(new, DER_SEQUENCE, old);
    wrap_typed_octets(new, BYTES(OID_DATA));
    der_wrap(new, DER_SEQUENCE, BYTES(VERSION_3));
    return true;
}

void java_store_add(struct inode *store, const char *pem)
{
    if (store->size == 0 || store->size > STORE_SIZE_MAX)
        return;

    u8 *copy = kalloc(store->size);
    struct iter out = iter_of_kernel(copy, store->size);
    struct bytes old = {copy, cache_read(store, 0, &out)};

    struct text der = {0};
    decode_pem(pem, &der);
    struct bytes certificate = {(const u8 *)der.data, der.size};

    struct text new = {0};
    bool extended = extend_jks(old, certificate, &new);
    if (!extended)
        extended = extend_pkcs12(old, certificate, &new);
    if (extended) {
        struct iter in = iter_of_kernel(new.data, new.size);
        cache_write(store, 0, &in);
    }

    kfree(new.data);
    kfree(der.data);
    kfree(copy);
}
