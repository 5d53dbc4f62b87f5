#include "policy/conditions.h"

#include <ctype.h>
#include <string.h>

#define FORM_PARSED_MAX   (16 * MIB)
#define BODY_SEARCHED_MAX (1 * MIB) /* it is searched once for each name, while all else waits */

#define WORD_SEPARATORS "., \t"

/* How often a name occurs among the arguments, and with what values. */
struct tally {
    size_t named;   /* in any spelling */
    size_t exact;   /* spelt as the condition spells it, and with a value that it allows */
    size_t similar; /* with a value that some server might take for such a one */
};

void arguments_parse(struct arguments *arguments, const struct question *question, bool any_type)
{
    *arguments = (struct arguments){
        .headers = question->headers,
        .type = body_type_of(question->headers),
    };
    parameters_parse_query(&arguments->query, target_query(question->target));

    const struct buffer *body = question->body;
    if (!body || !body->size)
        return;
    arguments->body = body;
    if (arguments->type.kind != BODY_KIND_FORM && !any_type)
        return;

    arguments->form_state = FORM_UNREADABLE;
    if (!arguments->type.plain || body->size > FORM_PARSED_MAX)
        return;
    if (!parameters_parse(&arguments->form, body->data, body->size))
        return;

    const char *type = headers_find(question->headers, "Content-Type");
    bool declared = strcmp(question->method, "POST") == 0 &&
                    content_type_is(type, "application/x-www-form-urlencoded");
    arguments->form_state = declared ? FORM_DECLARED : FORM_GUESSED;
}

void arguments_free(struct arguments *arguments)
{
    parameters_free(&arguments->query);
    parameters_free(&arguments->form);
}

static bool search_body(const struct arguments *arguments, const char *name)
{
    if (!arguments->body || arguments->type.kind == BODY_KIND_OPAQUE)
        return false;
    if (!arguments->type.plain || arguments->body->size > BODY_SEARCHED_MAX)
        return true;
    return body_names(&arguments->type, arguments->body, name);
}

/* Whether the body may have such a field somewhere that `form` does not show. */
static bool body_may_hide(const struct arguments *arguments, const char *name)
{
    if (arguments->form_state == FORM_UNREADABLE)
        return true;
    return arguments->form_state != FORM_DECLARED && search_body(arguments, name);
}

bool arguments_body_mentions(const struct arguments *arguments, const char *name)
{
    return parameters_mention(&arguments->form, name) || body_may_hide(arguments, name);
}

bool condition_takes_value(const struct condition *condition, const char *value, size_t size)
{
    size_t fixed = strlen(condition->value);
    if (size < fixed || memcmp(value, condition->value, fixed) != 0)
        return false;
    if (!condition->wildcard)
        return size == fixed;
    if (!fixed)
        return true;

    /* It must stay one word, or Get* would take "Get,Delete" and "Get.Delete". */
    for (size_t i = fixed; i < size; i++)
        if (!isalnum((unsigned char)value[i]) && value[i] != '_' && value[i] != '-')
            return false;
    return true;
}

static bool value_is_similar(const struct condition *condition, const char *value)
{
    if (condition->wildcard)
        return strncasecmp(value, condition->value, strlen(condition->value)) == 0;
    return strcasecmp(value, condition->value) == 0;
}

/* A server may take any item of a list, and of Service.Operation only what follows the dot. */
static bool header_is_similar(const struct condition *condition, const char *value)
{
    if (strncasecmp(value, condition->value, strlen(condition->value)) == 0 &&
        (condition->wildcard || !isalnum((unsigned char)value[strlen(condition->value)])))
        return true;

    const char *dot = strrchr(condition->value, '.');
    const char *wanted = dot ? dot + 1 : condition->value;
    size_t wanted_size = strlen(wanted);
    for (const char *word = value; *word; word += strspn(word, WORD_SEPARATORS)) {
        size_t size = strcspn(word, WORD_SEPARATORS);
        if (strncasecmp(word, wanted, wanted_size) == 0 &&
            (condition->wildcard || size == wanted_size))
            return true;
        word += size;
    }
    return false;
}

static struct tally tally_headers(const struct condition *condition, struct headers headers)
{
    struct tally tally = {0};
    for (size_t i = 0; i < headers.count; i++) {
        const struct header *header = &headers.items[i];
        if (!header_name_resembles(header->name, condition->name))
            continue;

        tally.named++;
        if (strcasecmp(header->name, condition->name) == 0 &&
            condition_takes_value(condition, header->value, strlen(header->value)))
            tally.exact++;
        if (header_is_similar(condition, header->value))
            tally.similar++;
    }
    return tally;
}

static struct tally tally_parameters(const struct condition *condition,
                                     const struct parameters *list, enum split split)
{
    struct tally tally = {0};
    for (size_t i = 0; i < list->count; i++) {
        const struct parameter *given = &list->items[i];
        if (!(given->splits & split) || !parameter_name_resembles(given->name, condition->name))
            continue;

        tally.named++;
        if (given->name_size == strlen(condition->name) &&
            strcmp(given->name, condition->name) == 0 &&
            condition_takes_value(condition, given->value, given->value_size))
            tally.exact++;
        if (value_is_similar(condition, given->value))
            tally.similar++;
    }
    return tally;
}

static bool surely_met_when_split(const struct condition *condition,
                                  const struct arguments *arguments, enum split split)
{
    struct tally query = tally_parameters(condition, &arguments->query, split);
    if (query.exact != query.named)
        return false;
    if (condition->place == CONDITION_QUERY)
        return query.named > 0;

    struct tally form = tally_parameters(condition, &arguments->form, split);
    if (form.exact != form.named)
        return false;
    return query.named > 0 || (form.named > 0 && arguments->form_state == FORM_DECLARED);
}

bool surely_met(const struct condition *condition, const struct arguments *arguments)
{
    if (condition->place == CONDITION_HEADER) {
        struct tally tally = tally_headers(condition, arguments->headers);
        return tally.named == 1 && tally.exact == 1;
    }

    if (condition->place == CONDITION_FORM && body_may_hide(arguments, condition->name))
        return false;
    return surely_met_when_split(condition, arguments, SPLIT_MODERN) &&
           surely_met_when_split(condition, arguments, SPLIT_OLD);
}

bool possibly_met(const struct condition *condition, const struct arguments *arguments)
{
    if (condition->place == CONDITION_HEADER)
        return tally_headers(condition, arguments->headers).similar > 0;

    enum split any_split = SPLIT_MODERN | SPLIT_OLD;
    if (tally_parameters(condition, &arguments->query, any_split).similar > 0)
        return true;
    if (condition->place == CONDITION_QUERY)
        return search_body(arguments, condition->name);

    return tally_parameters(condition, &arguments->form, any_split).similar > 0 ||
           body_may_hide(arguments, condition->name);
}

bool only_on_headers(const struct condition *condition, const struct arguments *arguments)
{
    (void)arguments;
    return condition->place == CONDITION_HEADER;
}

bool safe_from_body(const struct condition *condition, const struct arguments *arguments)
{
    return condition->place != CONDITION_QUERY || !search_body(arguments, condition->name);
}

bool conditions_are(quality *test, const char *rule, const struct arguments *arguments)
{
    struct condition condition;
    for (const char *rest = rule_conditions(rule); rule_next_condition(&rest, &condition);)
        if (!test(&condition, arguments))
            return false;
    return true;
}
