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

/* 12.5 is 125 / 10. */
struct decimal {
    uint64_t digits;
    uint64_t divisor;
};

static bool is_digit(char c)
{
    return isdigit((unsigned char)c);
}

/* Takes digits from *text, with at most one point among them. */
static bool take_decimal(const char **text, struct decimal *number)
{
    const char *at = *text;
    unsigned count = 0;
    bool after_point = false;

    *number = (struct decimal){.digits = 0, .divisor = 1};
    while (is_digit(*at)) {
        count++;
        if (count > DIGITS_MAX)
            return false;

        number->digits = number->digits * 10 + (uint64_t)(*at - '0');
        if (after_point)
            number->divisor *= 10;
        at++;

        if (!after_point && at[0] == '.' && is_digit(at[1])) {
            after_point = true;
            at++;
        }
    }

    *text = at;
    return count > 0;
}

static const struct unit *find_unit(const struct unit *units, const char *name, size_t length)
{
    for (const struct unit *unit = units; unit->scale; unit++) {
        for (const char *const *known = unit->names; *known; known++) {
            if (strlen(*known) == length && strncasecmp(*known, name, length) == 0)
                return unit;
        }
    }
    return NULL;
}

/* Takes a word from *text, with the spaces round it. Returns the unit that it names, or NULL. */
static const struct unit *take_unit(const char **text, const struct unit *units)
{
    const char *name = *text + strspn(*text, " ");
    size_t length = 0;

    while (isalpha((unsigned char)name[length]))
        length++;

    *text = name + length + strspn(name + length, " ");
    return find_unit(units, name, length);
}

/* Takes a number and one of `units` from *text, and adds to *sum. Returns that unit, or NULL. */
static const struct unit *add_term(const char **text, const struct unit *units, uint64_t *sum)
{
    struct decimal number;
    if (!take_decimal(text, &number))
        return NULL;

    const struct unit *unit = take_unit(text, units);
    if (!unit || (unit == no_units && number.divisor > 1))
        return NULL;

    /* A term that is too large stays just too large, so that the few of a sum cannot overflow. */
    unsigned __int128 exact = (unsigned __int128)number.digits * unit->scale / number.divisor;
    *sum += (uint64_t)MIN(exact, QUANTITY_MAX + 1);
    return unit;
}

static bool read_quantity(const struct measure *measure, const char *text, uint64_t *value)
{
    *value = 0;
    if (measure == &in_bytes && strcmp(text, "0") == 0)
        return true;

    const struct unit *unit = add_term(&text, measure->units, value);

    /* A duration is a sum, in ever smaller units. */
    while (measure == &in_ms && unit && *text)
        unit = add_term(&text, unit + 1, value);

    return unit && strcmp(text, measure->suffix) == 0;
}

bool quantity_parse(const struct measure *measure, const char *text, uint64_t *value,
                    struct error *error)
{
    if (!read_quantity(measure, text, value)) {
        bool is_bare_number = *text && strspn(text, "0123456789.") == strlen(text);
        const char *fault = is_bare_number ? "has no unit" : "is not understood";
        return fail(error, "\"%.80s\" %s: write %s", text, fault, measure->example);
    }

    if (*value > QUANTITY_MAX)
        return fail(error, "%s is too large", text);
    return true;
}

struct quantity_text quantity_format(const struct measure *measure, uint64_t value)
{
    const struct unit *unit = measure->units;
    while (unit->scale > 1 && (value == 0 || value % unit->scale != 0))
        unit++;

    struct quantity_text out;
    snprintf(out.text, sizeof out.text, "%" PRIu64 "%s%s", value / unit->scale, unit->names[0],
             measure->suffix);
    return out;
}
