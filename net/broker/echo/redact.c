/*
 * Finding. However a secret is spelt, it lies within one word: a run of the bytes that secrets and
 * their encodings are made of. Each word that is long enough is searched as it is. Then it is
 * decoded in each of the ways of decode.h, and the result is searched in turn, LAYERS_MAX deep. A
 * find is traced back through the layers to the bytes that came from the server.
 *
 * Holding back. The stream's last word may be the first part of an echo, so it waits for the byte
 * that ends it. That must not depend on whether the word really begins a secret: a task that had a
 * server echo a guess and then pause would learn from the delay whether the guess was right, a byte
 * at a time. So unfinished_size never looks at a secret. All that shows in the timing is whether
 * the secrets are made of token bytes, and their length if it is above REACH_MIN / EXPANSION_MAX.
 */
#include "net/broker/echo/redact.h"

#include <ctype.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "net/broker/echo/decode.h"

#define LAYERS_MAX    3
#define EXPANSION_MAX 8 /* base64 with every digit as \u0000 */
#define REACH_MIN     (4 * KIB)
#define INDENT_MAX    32

/* Encoders break base64 into lines of 60, 64 or 76 digits. A line of nothing else may be less. */
#define WRAPPED_END_MIN  60
#define WRAPPED_LINE_MIN 16

struct spans {
    struct span *items;
    size_t count;
};

struct search {
    const struct secrets *secrets;
    struct spans spans;
    bool found_short;
};

static bool is_break(char byte)
{
    return byte == '\r' || byte == '\n';
}

/* Whether the byte can be part of a secret, or of an escape that spells one. */
static bool is_word_byte(const struct secrets *secrets, char byte)
{
    static const bool marks[256] = {
        ['.'] = true,  ['~'] = true, ['='] = true, ['%'] = true,
        ['\\'] = true, ['&'] = true, ['#'] = true, [';'] = true,
    };
    if (secrets->beyond_tokens)
        return !iscntrl((unsigned char)byte);
    return is_base64_digit(byte) || marks[(unsigned char)byte];
}

/* Moves back from `at` over blanks. */
static size_t skip_indent_back(const char *text, size_t at)
{
    size_t floor = at - MIN(at, INDENT_MAX);
    while (at > floor && isblank((unsigned char)text[at - 1]))
        at--;
    return at;
}

/* Line breaks, and the indentation after them, do not end a word, since base64 may have them. */
static bool is_in_word(const struct secrets *secrets, const char *text, size_t at)
{
    if (is_word_byte(secrets, text[at]) || is_break(text[at]))
        return true;
    if (text[at] != ' ' && text[at] != '\t')
        return false;

    size_t indent_start = skip_indent_back(text, at);
    return indent_start > 0 && text[indent_start - 1] == '\n';
}

/* Finds the first word from `from` on that could hold a secret. It skips most bytes unseen. */
static bool next_word(const struct secrets *secrets, struct piece text, size_t from,
                      struct span *word)
{
    while (from + secrets->shortest <= text.size) {
        size_t start = from + secrets->shortest;
        while (start > from && is_in_word(secrets, text.data, start - 1))
            start--;
        if (start > from) {
            from = start;
            continue;
        }

        size_t end = from + secrets->shortest;
        while (end < text.size && is_in_word(secrets, text.data, end))
            end++;
        *word = (struct span){from, end};
        return true;
    }
    return false;
}

static void add_span(struct spans *spans, size_t start, size_t end)
{
    /* The room doubles whenever the count reaches a power of two. */
    if (!(spans->count & (spans->count - 1)))
        spans->items = xreallocarray(spans->items, 2 * spans->count + 1, sizeof *spans->items);
    spans->items[spans->count++] = (struct span){start, end};
}

static void find_plain(struct search *search, struct piece word)
{
    const char *end = word.data + word.size;
    for (size_t i = 0; i < search->secrets->count; i++) {
        const struct secret *secret = &search->secrets->items[i];

        const char *at = word.data;
        while ((at = memmem(at, (size_t)(end - at), secret->text, secret->size))) {
            size_t start = (size_t)(at - word.data);
            add_span(&search->spans, start, start + secret->size);
            if (secret->size < SECRET_MASKED_MIN)
                search->found_short = true;
            at += secret->size;
        }
    }
}

/* Turns the spans from `first` on, which are in the decoded word, into spans in the word itself. */
static void trace_back(struct spans *spans, size_t first, enum encoding encoding, struct piece word,
                       struct decoded decoded)
{
    decoded.size = 0;
    decoded.origins = xcalloc(word.size, sizeof *decoded.origins);
    decode_layer(encoding, word, &decoded);

    for (size_t i = first; i < spans->count; i++) {
        struct span *span = &spans->items[i];
        *span =
            (struct span){decoded.origins[span->start].start, decoded.origins[span->end - 1].end};
    }
    free(decoded.origins);
}

static void find_in_text(struct search *search, struct piece text, int layers);

static void find_encoded(struct search *search, struct piece word, int layers)
{
    CLEANUP(free_text) char *room = xreallocarray(NULL, word.size, 1);

    for (enum encoding encoding = 0; encoding < ENCODING_COUNT; encoding++) {
        /* It differs from ENCODING_PERCENT only for a secret with a space. */
        if (encoding == ENCODING_FORM && !search->secrets->beyond_tokens)
            continue;
        struct decoded decoded = {.bytes = room};
        if (!decode_layer(encoding, word, &decoded))
            continue;

        size_t first = search->spans.count;
        find_in_text(search, (struct piece){decoded.bytes, decoded.size}, layers - 1);
        if (search->spans.count > first)
            trace_back(&search->spans, first, encoding, word, decoded);
    }
}

/* Adds a span for each echo that lies under at most so many layers of encoding. */
static void find_in_text(struct search *search, struct piece text, int layers)
{
    struct span place = {0};
    while (next_word(search->secrets, text, place.end, &place)) {
        struct piece word = {text.data + place.start, place.end - place.start};
        size_t first = search->spans.count;

        find_plain(search, word);
        if (layers && word.size > search->secrets->shortest)
            find_encoded(search, word, layers);

        for (size_t i = first; i < search->spans.count; i++) {
            search->spans.items[i].start += place.start;
            search->spans.items[i].end += place.start;
        }
    }
}

/* The most bytes that one echo can take. */
static size_t reach_of(const struct secrets *secrets)
{
    size_t reach = REACH_MIN;
    while (reach < EXPANSION_MAX * secrets->longest)
        reach *= 2;
    return reach;
}

/* Whether the line that ends here looks like base64 that goes on in the next. */
static bool looks_wrapped(const char *text, size_t line_end)
{
    size_t start = line_end;
    while (start > 0 && line_end - start < WRAPPED_END_MIN && is_base64_digit(text[start - 1]))
        start--;
    if (line_end - start == WRAPPED_END_MIN)
        return true;

    size_t line_start = skip_indent_back(text, start);
    bool whole_line = line_start == 0 || text[line_start - 1] == '\n';
    return whole_line && line_end - start >= WRAPPED_LINE_MIN;
}

/* How much of the text's end could be the first part of an echo, whatever the secret is. */
static size_t unfinished_size(const struct secrets *secrets, struct piece text)
{
    size_t floor = text.size - MIN(text.size, reach_of(secrets));
    size_t at = text.size;

    while (at > floor) {
        while (at > floor && is_word_byte(secrets, text.data[at - 1]))
            at--;

        size_t break_end = skip_indent_back(text.data, at);
        size_t line_end = break_end;
        if (line_end > 0 && text.data[line_end - 1] == '\n')
            line_end--;
        if (line_end > 0 && text.data[line_end - 1] == '\r')
            line_end--;

        if (line_end == break_end || !looks_wrapped(text.data, line_end))
            break;
        at = line_end;
    }
    return text.size - MAX(at, floor);
}

/* Drops what has gone on, but for the start of the last word, where an echo may have begun. */
static void drop_old_text(struct redactor *redactor)
{
    const struct secrets *secrets = redactor->secrets;
    size_t floor = redactor->released - MIN(redactor->released, reach_of(secrets));

    size_t keep_from = redactor->released;
    while (keep_from > floor && is_in_word(secrets, redactor->text.data, keep_from - 1))
        keep_from--;

    buffer_consume(&redactor->text, keep_from);
    redactor->released -= keep_from;
}

/* Returns that part of the text, with the spans masked. Line breaks stay, so a format holds. */
static struct piece mask(struct redactor *redactor, struct span part, const struct spans *spans)
{
    struct piece bytes = {redactor->text.data + part.start, part.end - part.start};
    if (!spans->count)
        return bytes;

    struct buffer *copy = &redactor->copy;
    copy->size = 0;
    buffer_append(copy, bytes.data, bytes.size);

    for (size_t i = 0; i < spans->count; i++) {
        size_t end = MIN(spans->items[i].end, part.end);
        for (size_t at = MAX(spans->items[i].start, part.start); at < end; at++) {
            char *byte = &copy->data[at - part.start];
            if (is_break(*byte) || *byte == '*')
                continue;
            *byte = '*';
            redactor->masked++;
        }
    }
    return (struct piece){copy->data, copy->size};
}

static struct piece redact(struct redactor *redactor, struct piece input, bool last)
{
    const struct secrets *secrets = redactor->secrets;
    /* Guard: redaction */
    if (!secrets->count)
        return input;

    drop_old_text(redactor);
    buffer_append(&redactor->text, input.data, input.size);
    struct piece text = {redactor->text.data, redactor->text.size};

    struct search search = {.secrets = secrets};
    find_in_text(&search, text, LAYERS_MAX);
    if (search.found_short)
        redactor->found = ECHO_TOO_SHORT;
    else if (search.spans.count && redactor->found == ECHO_NONE)
        redactor->found = ECHO_MASKED;

    size_t held = last ? 0 : unfinished_size(secrets, text);
    struct span part = {redactor->released, MAX(redactor->released, text.size - held)};
    struct piece out = mask(redactor, part, &search.spans);
    free(search.spans.items);

    redactor->released = part.end;
    if (last) {
        redactor->text.size = 0;
        redactor->released = 0;
    }
    if (redactor->found == ECHO_TOO_SHORT)
        out.size = 0;
    return out;
}

struct piece redactor_feed(struct redactor *redactor, struct piece input)
{
    return redact(redactor, input, false);
}

struct piece redactor_finish(struct redactor *redactor, struct piece input)
{
    return redact(redactor, input, true);
}

size_t redactor_held(const struct redactor *redactor)
{
    return redactor->text.size - redactor->released;
}

void redactor_free(struct redactor *redactor)
{
    buffer_free(&redactor->text);
    buffer_free(&redactor->copy);
}
