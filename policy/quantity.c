#include "policy/quantity.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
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

static const struct unit no_units[] = {{1, {""}}, {0}};

struct measure {
    const struct unit *units;
    const char *suffix, *example;
};

const struct measure in_bytes = {size_units, "", "a size such as 256MiB, 1.5GiB or 1000B"};
const struct measure in_ms = {duration_units, "", "a duration such as 500ms, 30s, 10m or 1h30m"};
const struct measure in_rate = {size_units, "/s", "a rate such as 50MiB/s"};
const struct measure in_percent = {no_units, "%", "a whole percentage such as 50%"};
const struct measure in_count = {no_units, "", "a whole number"};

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
    if (!digits || !unit || (unit == no_units && divisor > 1))
        return NULL;
    unsigned __int128 exact = (unsigned __int128)number * unit->scale / divisor;
    *value = (uint64_t)MIN(exact, QUANTITY_MAX + 1);
    *text = at + length + strspn(at + length, " ");
    return unit;
}

bool quantity_parse(const struct measure *measure, const char *text, uint64_t *value,
                    struct error *error)
{
    const char *rest = text;
    uint64_t term = 0;
    const struct unit *unit = take_term(&rest, measure->units, &term);
    *value = term;
    /* A duration is a sum, in ever smaller units. */
    while (measure == &in_ms && unit && *rest && (unit = take_term(&rest, unit + 1, &term)))
        *value += term;
    if ((unit && strcmp(rest, measure->suffix) == 0) ||
        (measure == &in_bytes && strcmp(text, "0") == 0))
        return *value <= QUANTITY_MAX || fail(error, "%s is too large", text);
    bool bare = *text && !text[strspn(text, "0123456789.")];
    return fail(error, "\"%.80s\" %s: write %s", text, bare ? "has no unit" : "is not understood",
                measure->example);
}

struct quantity_text quantity_format(const struct measure *measure, uint64_t value)
{
    const struct unit *unit = measure->units;
    while (unit->scale > 1 && (value % unit->scale || !value))
        unit++;
    struct quantity_text out;
    snprintf(out.text, sizeof out.text, "%" PRIu64 "%s%s", value / unit->scale, unit->names[0],
             measure->suffix);
    return out;
}
