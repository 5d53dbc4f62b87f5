/* Errors and messages, whose text may have any length. */
#include "tests/proofs/models/buffer.h"
#include "tests/proofs/models/format.h"
#include "tests/proofs/models/libc.h"

#include "base/error.c"

static bool is_escaped;

/* Here it only measures what has just been formatted into a whole object. */
size_t strlen(const char *text)
{
    return MIN((size_t)formatted_length, __CPROVER_OBJECT_SIZE(text) - 1);
}

void buffer_vprintf(struct buffer *buffer, const char *format, va_list arguments)
{
    *buffer = any_buffer(UINT32_MAX);
}

void text_escape(struct buffer *out, const void *bytes, size_t size)
{
    buffer_append(out, bytes, size);
    is_escaped = true;
}

bool write_all(int fd, const void *bytes, size_t size)
{
    REQUIRE(is_readable(bytes, size));
    return any_bool();
}

void _exit(int status)
{
    ASSUME(false);
}

/*
 * An error is cut to its array, and a message is escaped.
 *
 * Mutant: `sizeof fresh.text - used,` -> `sizeof fresh.text,`
 */
void prove_texts(void)
{
    formatted_length = (int)any_up_to(INT32_MAX);
    struct error error;

    error_set(&error, any_bool(), "%d", ANY(int));
    say("%d", ANY(int));

    CLAIM(is_escaped, "what is said has been escaped");
    end_process("a reason");
}
