#include "net/broker/echo/decode.h"

#include <ctype.h>
#include <openssl/crypto.h>
#include <stdint.h>

#define ENTITY_DIGITS_MAX 8
#define UNICODE_MAX       0x10ffff

/* What an escape stands for. */
struct escape {
    size_t size; /* 0 if there is none here */
    uint32_t value;
    bool character; /* the value is a code point, not a byte */
};

static void emit(struct decoded *out, uint32_t byte, struct span origin)
{
    if (out->origins)
        out->origins[out->size] = origin;
    out->bytes[out->size++] = (char)byte;
}

static void emit_utf8(struct decoded *out, uint32_t code, struct span origin)
{
    static const uint8_t leads[] = {0x00, 0xc0, 0xe0, 0xf0};
    int following = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);

    emit(out, leads[following] | code >> 6 * following, origin);
    for (int i = following - 1; i >= 0; i--)
        emit(out, 0x80 | (code >> 6 * i & 0x3f), origin);
}

/* Reads up to `most` digits from offset `at`. Returns how many there were. */
static size_t read_number(struct piece text, size_t at, size_t most, uint32_t base, uint32_t *value)
{
    size_t count = 0;
    *value = 0;
    for (; count < most && at + count < text.size; count++) {
        int digit = OPENSSL_hexchar2int((unsigned char)text.data[at + count]);
        if (digit < 0 || (uint32_t)digit >= base)
            break;
        *value = *value * base + (uint32_t)digit;
    }
    return count;
}

/* Reads the prefix and exactly so many hexadecimal digits. */
static struct escape read_hex_escape(struct piece text, const char *prefix, size_t digits)
{
    uint32_t value;
    if (!piece_starts_with(text, prefix))
        return (struct escape){0};
    if (read_number(text, strlen(prefix), digits, 16, &value) != digits)
        return (struct escape){0};
    return (struct escape){.size = strlen(prefix) + digits, .value = value};
}

static struct escape read_percent(struct piece text)
{
    return read_hex_escape(text, "%", 2);
}

static struct escape read_form(struct piece text)
{
    if (text.data[0] == '+')
        return (struct escape){.size = 1, .value = ' '};
    return read_percent(text);
}

/* RFC 8259 §7: a character beyond the first plane is a pair of surrogates. */
static struct escape read_unicode(struct piece text)
{
    struct escape first = read_hex_escape(text, "\\u", 4);
    first.character = true;
    if (first.value >> 10 != 0xd800 >> 10)
        return first;

    piece_take(&text, first.size);
    struct escape second = read_hex_escape(text, "\\u", 4);
    if (second.value >> 10 != 0xdc00 >> 10)
        return first;

    uint32_t code = 0x10000 + ((first.value & 0x3ff) << 10) + (second.value & 0x3ff);
    return (struct escape){first.size + second.size, code, true};
}

static struct escape read_backslash(struct piece text)
{
    if (text.size < 2 || text.data[0] != '\\')
        return (struct escape){0};

    static const uint8_t controls[256] = {['n'] = '\n', ['r'] = '\r', ['t'] = '\t'};
    uint8_t letter = (uint8_t)text.data[1];
    if (letter == 'u')
        return read_unicode(text);
    if (letter == 'x')
        return read_hex_escape(text, "\\x", 2);
    return (struct escape){.size = 2, .value = controls[letter] ?: letter};
}

static struct escape read_numbered_entity(struct piece text)
{
    bool hex = piece_starts_with(text, "&#x") || piece_starts_with(text, "&#X");
    size_t at = hex ? strlen("&#x") : strlen("&#");

    uint32_t code;
    size_t digits = read_number(text, at, ENTITY_DIGITS_MAX, hex ? 16 : 10, &code);
    at += digits;
    if (!digits || code > UNICODE_MAX || at == text.size || text.data[at] != ';')
        return (struct escape){0};
    return (struct escape){at + 1, code, true};
}

static struct escape read_entity(struct piece text)
{
    static const struct {
        const char *name;
        char value;
    } named[] = {
        {"&amp;", '&'},   {"&lt;", '<'},   {"&gt;", '>'},  {"&quot;", '"'},
        {"&apos;", '\''}, {"&plus;", '+'}, {"&sol;", '/'}, {"&equals;", '='},
    };

    if (text.data[0] != '&')
        return (struct escape){0};
    if (piece_starts_with(text, "&#"))
        return read_numbered_entity(text);

    for (size_t i = 0; i < ARRAY_COUNT(named); i++)
        if (piece_starts_with(text, named[i].name))
            return (struct escape){.size = strlen(named[i].name), .value = (uint8_t)named[i].value};
    return (struct escape){0};
}

static bool unescape(struct piece input, struct escape (*read)(struct piece), struct decoded *out)
{
    bool changed = false;
    for (size_t at = 0; at < input.size;) {
        struct escape escape = {0};
        if (!isalnum((unsigned char)input.data[at]))
            escape = read((struct piece){input.data + at, input.size - at});
        if (escape.size)
            changed = true;
        else
            escape = (struct escape){.size = 1, .value = (unsigned char)input.data[at]};

        struct span origin = {at, at + escape.size};
        if (escape.character)
            emit_utf8(out, escape.value, origin);
        else
            emit(out, escape.value, origin);
        at = origin.end;
    }
    return changed;
}

/* For each byte, one more than its value as a digit, or 0 (RFC 4648 §4 and §5). */
/* clang-format off */
static const uint8_t base64_digits[256] = {
    ['A'] =  1,  2,  3,  4,  5,  6,  7,  8,  9, 10, 11, 12, 13,
            14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26,
    ['a'] = 27, 28, 29, 30, 31, 32, 33, 34, 35, 36, 37, 38, 39,
            40, 41, 42, 43, 44, 45, 46, 47, 48, 49, 50, 51, 52,
    ['0'] = 53, 54, 55, 56, 57, 58, 59, 60, 61, 62,
    ['+'] = 63, ['-'] = 63,
    ['/'] = 64, ['_'] = 64,
};
/* clang-format on */

bool is_base64_digit(char byte)
{
    return base64_digits[(unsigned char)byte] != 0;
}

/* Passes over whatever is no digit, such as a line break, and over the first `skipped` digits. */
static bool decode_base64(struct piece input, unsigned skipped, struct decoded *out)
{
    struct decoded result = *out; /* a local, which the compiler can keep in registers */
    uint32_t bits = 0;
    unsigned bit_count = 0;
    size_t previous = 0;

    for (size_t at = 0; at < input.size; at++) {
        uint32_t digit = base64_digits[(unsigned char)input.data[at]];
        if (!digit)
            continue;
        if (skipped) {
            skipped--;
            continue;
        }

        /* Each byte has its bits from two digits. */
        bits = bits << 6 | (digit - 1);
        bit_count += 6;
        if (bit_count >= 8) {
            bit_count -= 8;
            emit(&result, bits >> bit_count & 0xff, (struct span){previous, at + 1});
        }
        previous = at;
    }

    *out = result;
    return out->size > 0;
}

bool decode_layer(enum encoding encoding, struct piece input, struct decoded *out)
{
    static const struct {
        char mark; /* without which there is nothing to undo */
        struct escape (*read)(struct piece);
    } escapes[] = {
        [ENCODING_PERCENT] = {'%', read_percent},
        [ENCODING_FORM] = {'+', read_form},
        [ENCODING_BACKSLASH] = {'\\', read_backslash},
        [ENCODING_ENTITIES] = {'&', read_entity},
    };

    if (encoding >= ENCODING_BASE64)
        return decode_base64(input, encoding - ENCODING_BASE64, out);
    if (!memchr(input.data, escapes[encoding].mark, input.size))
        return false;
    return unescape(input, escapes[encoding].read, out);
}
