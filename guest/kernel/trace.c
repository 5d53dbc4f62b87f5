#include "guest/kernel/trace.h"

#include "guest/kernel/power.h"
#include "guest/lib/string.h"
#include "guest/mm/heap.h"
#include "guest/mm/user.h"
#include "guest/proc/process.h"

static bool contains(const char *text, size_t length, const char *word)
{
    for (size_t at = 0; at + strlen(word) <= length; at++)
        if (!strncmp(text + at, word, strlen(word)))
            return true;
    return false;
}

static bool put_string(struct text *line, uaddr address)
{
    char text[200];
    if (copy_string_from_user(text, address, sizeof text) < 0)
        return false;
    for (char *newline; (newline = strchr(text, '\n'));)
        *newline = '?';
    text_printf(line, "\"%s\"", text);
    return true;
}

/* The handler's own declaration, such as "uaddr path", says how to show the value. */
static void put_argument(struct text *line, const char *declaration, size_t length, u64 value)
{
    const char *end = declaration + length, *name = end;
    while (name > declaration && name[-1] != ' ')
        name--;
    text_printf(line, "%.*s=", (int)(end - name), name);

    bool is_text = contains(declaration, length, "path") || contains(declaration, length, "name");
    if (!strncmp(declaration, "uaddr", 5) && is_text && put_string(line, value))
        return;
    if (!strncmp(declaration, "int ", 4))
        value = (u64)(int)value;
    else if (!strncmp(declaration, "unsigned ", 9) || !strncmp(declaration, "u32 ", 4))
        value = (u32)value;
    bool is_small = (i64)value > -0x10000 && (i64)value < 0x10000;
    if (is_small && !contains(declaration, length, "flags"))
        text_printf(line, "%ld", (i64)value);
    else
        text_printf(line, "%#lx", value);
}

void trace_call(struct text *line, u64 number, const struct syscall *call, const u64 arguments[6])
{
    text_printf(line, "[%d] ", current->tid);
    if (syscall_name(number))
        text_printf(line, "%s(", syscall_name(number));
    else
        text_printf(line, "syscall_%lu(", number);

    const char *rest = call && strcmp(call->parameters, "void") != 0 ? call->parameters : "";
    for (size_t i = 0; *rest; i++) {
        const char *comma = strchr(rest, ',');
        size_t length = comma ? (size_t)(comma - rest) : strlen(rest);
        put_argument(line, rest, length, arguments[i]);
        text_printf(line, "%s", comma ? ", " : "");
        rest = comma ? comma + 2 : "";
    }
    text_printf(line, ")");
    if (number == __NR_exit || number == __NR_exit_group) {
        note("%s", line->data);
        kfree(line->data);
        *line = (struct text){0};
    }
}

void trace_result(struct text *line, long result)
{
    if (result < 0 && result >= -ERRNO_MAX)
        note("%s = -1 (errno %ld)", line->data, -result);
    else if (result > INT32_MAX)
        note("%s = %#lx", line->data, result);
    else
        note("%s = %ld", line->data, result);
    kfree(line->data);
}
