#include "clients/mcp/ids.h"

#include "base/buffer.h"

/* The member is parsed alone, so the fault in the rest of the message does not matter. */
static void end_member(struct id_scanner *scanner)
{
    size_t size = scanner->member_size;
    scanner->member_size = 0;
    if (size == sizeof scanner->member || json_array_size(scanner->ids) == IDS_MAX)
        return;

    CLEANUP(buffer_free) struct buffer text = {0};
    buffer_append_text(&text, "{");
    buffer_append(&text, scanner->member, size);
    buffer_append_text(&text, "}");
    json_auto_t *object = json_loadb(text.data, text.size, JSON_ALLOW_NUL, NULL);
    json_t *id = json_object_get(object, "id");
    if (!json_is_string(id) && !json_is_integer(id))
        return;

    if (!scanner->ids)
        scanner->ids = json_array();
    json_array_append(scanner->ids, id);
}

static void keep(struct id_scanner *scanner, char byte)
{
    if (scanner->member_size < sizeof scanner->member)
        scanner->member[scanner->member_size++] = byte;
}

static void scan_in_string(struct id_scanner *scanner, char byte)
{
    keep(scanner, byte);
    if (scanner->escaped)
        scanner->escaped = false;
    else if (byte == '\\')
        scanner->escaped = true;
    else if (byte == '"')
        scanner->in_string = false;
}

static void scan_between_strings(struct id_scanner *scanner, char byte)
{
    if (scanner->depth == 0 && byte == '[')
        scanner->is_batch = true;
    size_t request_depth = scanner->is_batch ? 2 : 1;

    if (scanner->depth < request_depth)
        scanner->member_size = 0;
    else if (scanner->depth == request_depth && (byte == ',' || byte == '}'))
        end_member(scanner);
    else
        keep(scanner, byte);

    if (byte == '"')
        scanner->in_string = true;
    else if (byte == '{' || byte == '[')
        scanner->depth++;
    else if ((byte == '}' || byte == ']') && scanner->depth > 0)
        scanner->depth--;
}

void ids_scan(struct id_scanner *scanner, const char *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        if (scanner->in_string)
            scan_in_string(scanner, bytes[i]);
        else
            scan_between_strings(scanner, bytes[i]);
    }
}

void ids_reset(struct id_scanner *scanner)
{
    json_decref(scanner->ids);
    *scanner = (struct id_scanner){0};
}
