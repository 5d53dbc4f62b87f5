#include "guest/lib/format.h"

#include "guest/lib/string.h"
#include "guest/mm/heap.h"

#define OVERFLOW_SIZE (16 * KIB)

struct output {
    char *bytes;
    size_t size, length; /* length goes on counting when size is reached */
};

struct conversion {
    bool left, zeros, alternate, wide;
    size_t width, precision;
    char kind;
};

static void put(struct output *out, char character)
{
    if (out->length + 1 < out->size)
        out->bytes[out->length] = character;
    out->length++;
}

static void put_field(struct output *out, const struct conversion *conversion, const char *prefix,
                      const char *text, size_t length)
{
    size_t used = strlen(prefix) + length;
    size_t padding = conversion->width > used ? conversion->width - used : 0;
    for (; padding && !conversion->left && !conversion->zeros; padding--)
        put(out, ' ');
    while (*prefix)
        put(out, *prefix++);
    for (; padding && !conversion->left; padding--)
        put(out, '0');
    while (length--)
        put(out, *text++);
    while (padding--)
        put(out, ' ');
}

static void put_number(struct output *out, const struct conversion *conversion, u64 value)
{
    char kind = conversion->kind;
    unsigned base = kind == 'o' ? 8 : strchr("xXp", kind) ? 16 : 10;
    const char *prefix = "";
    if (kind == 'p' || (conversion->alternate && value))
        prefix = base == 8 ? "0" : "0x";
    if (strchr("di", kind) && (i64)value < 0) {
        prefix = "-";
        value = -value;
    }
    char digits[22], *first = digits + sizeof digits;
    do {
        *--first = (kind == 'X' ? "0123456789ABCDEF" : "0123456789abcdef")[value % base];
        value /= base;
    } while (value);
    put_field(out, conversion, prefix, first, (size_t)(digits + sizeof digits - first));
}

static size_t parse_count(const char **format, va_list *arguments)
{
    size_t count = 0;
    if (**format == '*') {
        ++*format;
        return (size_t)va_arg(*arguments, int);
    }
    while (**format >= '0' && **format <= '9')
        count = count * 10 + (size_t)(*(*format)++ - '0');
    return count;
}

static struct conversion parse_conversion(const char **format, va_list *arguments)
{
    struct conversion conversion = {.precision = SIZE_MAX};
    for (; strchr("-0#", **format); ++*format) {
        conversion.left |= **format == '-';
        conversion.zeros |= **format == '0';
        conversion.alternate |= **format == '#';
    }
    conversion.width = parse_count(format, arguments);
    if (**format == '.') {
        ++*format;
        conversion.precision = parse_count(format, arguments);
    }
    for (; **format == 'l' || **format == 'z'; ++*format)
        conversion.wide = true;
    conversion.kind = *(*format)++;
    return conversion;
}

static void put_conversion(struct output *out, const struct conversion *conversion,
                           va_list *arguments)
{
    if (conversion->kind == '%') {
        put(out, '%');
    } else if (conversion->kind == 'c') {
        char character = (char)va_arg(*arguments, int);
        put_field(out, conversion, "", &character, 1);
    } else if (conversion->kind == 's') {
        const char *text = va_arg(*arguments, const char *);
        put_field(out, conversion, "", text, strnlen(text, conversion->precision));
    } else if (conversion->wide || conversion->kind == 'p') {
        put_number(out, conversion, va_arg(*arguments, u64));
    } else {
        int value = va_arg(*arguments, int);
        put_number(out, conversion, strchr("di", conversion->kind) ? (u64)value : (u32)value);
    }
}

int vsnprintf(char *out, size_t size, const char *format, va_list arguments)
{
    struct output output = {out, size, 0};
    va_list rest;
    va_copy(rest, arguments);
    while (*format) {
        if (*format++ != '%') {
            put(&output, format[-1]);
            continue;
        }
        struct conversion conversion = parse_conversion(&format, &rest);
        put_conversion(&output, &conversion, &rest);
    }
    va_end(rest);
    if (size)
        out[MIN(output.length, size - 1)] = '\0';
    return (int)output.length;
}

int snprintf(char *out, size_t size, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(out, size, format, arguments);
    va_end(arguments);
    return length;
}

/* Makes room for up to `size` more bytes and a NUL, and returns how many. */
static size_t text_reserve(struct text *text, size_t size)
{
    if (text->overflow && text->size >= OVERFLOW_SIZE)
        text->overflow(text);
    size = MIN(size, KALLOC_MAX - 1 - text->size);
    if (text->size + size >= text->capacity) {
        text->capacity = MIN(KALLOC_MAX, MAX(2 * (text->size + size), 256));
        text->data = krealloc(text->data, text->capacity);
    }
    return size;
}

void text_append(struct text *text, const void *bytes, size_t size)
{
    size = text_reserve(text, size);
    memcpy(text->data + text->size, bytes, size);
    text->size += size;
    text->data[text->size] = '\0';
}

void text_printf(struct text *text, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    size_t size = text_reserve(text, (size_t)vsnprintf(NULL, 0, format, arguments));
    va_end(arguments);
    va_start(arguments, format);
    vsnprintf(text->data + text->size, size + 1, format, arguments);
    va_end(arguments);
    text->size += size;
}
