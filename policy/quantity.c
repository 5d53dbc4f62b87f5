#include "policy/quantity.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DIGITS_MAX 18 /* so that they fit 64 bits */

/* Largest first. The first name is the one that is printed. */
struct unit {
    uint64_t scale;
    const char *names[6];
};

static const struct unit size_units[] = {
    {1024 * GIB, {"TiB", "T", "TB", "Ti"}},
    {GIB, {"GiB", "G", "GB", "Gi"}},
    {MIB, {"MiB", "M", "MB", "Mi"}},
    {KIB, {"KiB", "K", "KB", "Ki"}},
    {1, {"B", "byte", "bytes"}},
    {0},
};

static const struct unit duration_units[] = {
    {86400000, {"d", "day", "days"}},
    {3600000, {"h", "hr", "hrs", "hour", "hours"}},
    {60000, {"m", "min", "mins", "minute", "minutes"}},
    {1000, {"s", "sec", "secs", "second", "seconds"}},
    {1, {"ms", "msec", "millisecond", "milliseconds"}},
    {0},
};

static const struct unit *find_unit(const struct unit *unit, const char *name, size_t length)
{
    for (; unit->scale; unit++)
        for (const char *const *known = unit->names; *known; known++)
            if (strlen(*known) == length && strncasecmp(*known, name, length) == 0)
                return unit;
    return NULL;
}

/* Takes a number and one of `units` from *text. Returns that unit, or NULL. */
static const struct unit *take_term(const char **text, const struct unit *units, uint64_t *value)
{
    const char *at = *text;
    uint64_t number = 0, divisor = 1;
    unsigned digits = 0;
    for (bool fraction = false; isdigit((unsigned char)*at); at++) {
        if (++digits > DIGITS_MAX)
            return NULL;
        number = number * 10 + (uint64_t)(*at - '0');
        divisor *= fraction ? 10 : 1;
        if (!fraction && at[1] == '.' && isdigit((unsigned char)at[2])) {
            fraction = true;
            at++;
        }
    }
    at += strspn(at, " ");
    size_t length = 0;
    while (isalpha((unsigned char)at[length]))
        length++;
    const struct unit *unit = find_unit(units, at, length);
    if (!digits || !unit)
        return NULL;
    unsigned __int128 exact = (unsigned __int128)number * unit->scale / divisor;
    *value = (uint64_t)MIN(exact, QUANTITY_MAX + 1);
    *text = at + length + strspn(at + length, " ");
    return unit;
}

static bool refuse(const char *text, const char *example, struct error *error)
{
    bool bare = *text && !text[strspn(text, "0123456789.")];
    return fail(error, "\"%.80s\" %s: write %s", text, bare ? "has no unit" : "is not understood",
                example);
}

bool size_parse(const char *text, uint64_t *bytes, struct error *error)
{
    const char *rest = text;
    *bytes = 0;
    if (strcmp(text, "0") != 0 && (!take_term(&rest, size_units, bytes) || *rest))
        return refuse(text, "a size such as 256MiB, 1.5GiB or 1000B", error);
    return *bytes <= QUANTITY_MAX || fail(error, "%s is too large", text);
}

bool duration_parse(const char *text, uint64_t *ms, struct error *error)
{
    const char *rest = text;
    const struct unit *smaller = duration_units;
    *ms = 0;
    do {
        uint64_t term;
        const struct unit *unit = take_term(&rest, smaller, &term);
        if (!unit)
            return refuse(text, "a duration such as 500ms, 30s, 10m or 1h30m", error);
        *ms += term;
        smaller = unit + 1;
    } while (*rest);
    return *ms <= QUANTITY_MAX || fail(error, "%s is too long", text);
}

bool rate_parse(const char *text, uint64_t *bytes_a_second, struct error *error)
{
    const char *rest = text;
    if (!take_term(&rest, size_units, bytes_a_second) || strcmp(rest, "/s") != 0)
        return refuse(text, "a rate such as 50MiB/s", error);
    return *bytes_a_second <= QUANTITY_MAX || fail(error, "%s is too large", text);
}

bool share_parse(const char *text, uint64_t *percent, struct error *error)
{
    size_t digits = strspn(text, "0123456789");
    *percent = strtoull(text, NULL, 10);
    return (digits && *percent <= QUANTITY_MAX && strcmp(text + digits, "%") == 0) ||
           refuse(text, "a whole percentage such as 50%", error);
}

static struct quantity_text format(const struct unit *unit, uint64_t value, const char *suffix)
{
    while (unit->scale > 1 && (value % unit->scale || !value))
        unit++;
    struct quantity_text out;
    snprintf(out.text, sizeof out.text, "%" PRIu64 "%s%s", value / unit->scale, unit->names[0],
             suffix);
    return out;
}

struct quantity_text size_format(uint64_t bytes)
{
    return format(size_units, bytes, "");
}

struct quantity_text duration_format(uint64_t ms)
{
    return format(duration_units, ms, "");
}

struct quantity_text rate_format(uint64_t bytes_a_second)
{
    return format(size_units, bytes_a_second, "/s");
}

struct quantity_text share_format(uint64_t percent)
{
    return format(&(struct unit){1, {"%"}}, percent, "");
}

struct quantity_text count_format(uint64_t count)
{
    return format(&(struct unit){1, {""}}, count, "");
}
