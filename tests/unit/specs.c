#include "tests/unit/specs.h"

#include <check.h>
#include <string.h>

#include "policy/spec.h"

static bool read_ca(void *context, const char *path, struct buffer *out, struct error *error)
{
    (void)context, (void)error;
    buffer_printf(out, "a private key\r\n" TABLE_CA_BEGIN "\r\n%s\r\n-----END CERTIFICATE-----",
                  path);
    return true;
}

struct table table_of_spec(const char *text)
{
    struct spec_resolved resolved = {.program = "/program", .read_file = read_ca};
    struct spec spec;
    struct table table;
    struct error error;
    ck_assert_msg(spec_parse("spec", text, strlen(text), &spec, &error) &&
                      spec_make_table(&spec, &resolved, &table, &error),
                  "%s", error.text);
    spec_free(&spec);
    return table;
}
