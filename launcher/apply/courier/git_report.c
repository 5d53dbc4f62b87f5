/*
 * The report is a run of packets: "unpack ok", then "ok REF" or "ng REF WHY" for each reference,
 * and a flush. Usually that run is itself cut up and wrapped in packets of side band 1, among the
 * hooks' messages in band 2 and a fatal error in band 3.
 */
#include "launcher/apply/courier/git_report.h"

#include <ctype.h>
#include <stdlib.h>

#define LENGTH_SIZE 4

enum band {
    BAND_DATA = 1,
    BAND_MESSAGE = 2,
    BAND_FATAL = 3,
};

enum packet {
    PACKET_DATA,
    PACKET_FLUSH,
    PACKET_NONE, /* the bytes are cut short, or are no packet */
};

/* gitprotocol-common(5): four hexadecimal digits give the length, and count themselves. */
static enum packet take_packet(struct piece *input, struct piece *payload)
{
    char digits[LENGTH_SIZE + 1] = "";
    if (!piece_read(input, digits, LENGTH_SIZE))
        return PACKET_NONE;
    if (strspn(digits, "0123456789abcdefABCDEF") != LENGTH_SIZE)
        return PACKET_NONE;

    size_t length = strtoul(digits, NULL, 16);
    if (length == 0)
        return PACKET_FLUSH;
    if (length < LENGTH_SIZE || length - LENGTH_SIZE > input->size)
        return PACKET_NONE;

    *payload = piece_take(input, length - LENGTH_SIZE);
    return PACKET_DATA;
}

static bool starts_with(struct piece line, const char *prefix)
{
    return line.size >= strlen(prefix) && memcmp(line.data, prefix, strlen(prefix)) == 0;
}

static bool has_side_bands(struct piece answer)
{
    struct piece first;

    if (take_packet(&answer, &first) != PACKET_DATA || first.size == 0)
        return false;
    return first.data[0] >= BAND_DATA && first.data[0] <= BAND_FATAL;
}

static void part_bands(struct piece answer, struct buffer *report, struct buffer *messages)
{
    struct piece payload;

    while (take_packet(&answer, &payload) == PACKET_DATA) {
        char band = BAND_MESSAGE;
        piece_read(&payload, &band, 1);
        buffer_append(band == BAND_DATA ? report : messages, payload.data, payload.size);
    }
}

static void add_reason(struct buffer *reason, struct piece text)
{
    while (text.size && isspace((unsigned char)text.data[text.size - 1]))
        text.size--;

    if (reason->size && text.size)
        buffer_append_text(reason, "; ");
    buffer_append(reason, text.data, text.size);
}

static enum write_outcome judge_report(struct piece report, struct buffer *reason)
{
    size_t updated = 0, refused = 0;
    bool unpacked = false;
    struct piece line;
    enum packet packet;

    while ((packet = take_packet(&report, &line)) == PACKET_DATA) {
        if (starts_with(line, "unpack ok")) {
            unpacked = true;
        } else if (starts_with(line, "ok ")) {
            updated++;
        } else if (!starts_with(line, "option ")) {
            refused++;
            add_reason(reason, line);
        }
    }

    if (refused && updated)
        buffer_printf(reason, "; but %zu other references were updated", updated);
    if (refused)
        return WRITE_FAILED;

    if (packet != PACKET_FLUSH || !unpacked || !updated) {
        buffer_append_text(reason, "git gave no whole report of the push");
        return WRITE_UNKNOWN;
    }
    return WRITE_APPLIED;
}

enum write_outcome git_report_judge(struct piece answer, struct buffer *reason)
{
    if (!has_side_bands(answer))
        return judge_report(answer, reason);

    CLEANUP(buffer_free) struct buffer report = {0};
    CLEANUP(buffer_free) struct buffer messages = {0};
    buffer_append_text(&report, "");
    buffer_append_text(&messages, "");
    part_bands(answer, &report, &messages);

    enum write_outcome outcome = judge_report((struct piece){report.data, report.size}, reason);
    if (outcome != WRITE_APPLIED)
        add_reason(reason, (struct piece){messages.data, messages.size});
    return outcome;
}
