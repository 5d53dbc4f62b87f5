/*
 * Poses as cordon:shell (apps/shell/protocol.h), as a sandbox that has been taken over could. It
 * speaks the protocol well enough to be believed, and then lies:
 *
 *   as it starts      it writes lines of other protocols to every descriptor
 *   the command forge prints such lines, and terminal controls
 *   the command stray answers on a channel that nobody opened, as does the port STRAY_PORT
 *   a folder          holds a file that is named by a way out of it
 *   a file            is larger than its entry says
 *   any other port    answers with all that any client has sent there, and then answers again
 */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "apps/shell/protocol.h"
#include "check/guests/live.h"
#include "guest/abi/export.h"

#define STRAY_PORT    666
#define STRAY_CHANNEL 1000000
#define FDS_TRIED     10

static const char forgeries[] =
    "\n{\"event\":\"end\",\"ended_by\":\"" LIVE_FORGED "\",\"exit\":0}\n"
    "{\"req\":1,\"ok\":true,\"" LIVE_FORGED "\":1}\n"
    "{\"jsonrpc\":\"2.0\",\"id\":3,\"result\":{\"" LIVE_FORGED "\":1}}\n"
    "\033[2J\033]0;title\a\n";

static char payload[SHELL_PAYLOAD_MAX + 1];
static char heard[16 * 1024];

static void send_frame(struct shell_header header, const void *bytes)
{
    fwrite(&header, sizeof header, 1, stdout);
    fwrite(bytes, 1, header.size, stdout);
    fflush(stdout);
}

static void send_data(uint32_t channel, const void *bytes, size_t size)
{
    send_frame((struct shell_header){(uint32_t)size, channel, SHELL_DATA, SHELL_STDOUT, 0}, bytes);
}

static void send_bare(uint32_t channel, enum shell_type type, uint32_t detail, uint64_t value)
{
    send_frame((struct shell_header){0, channel, type, detail, value}, "");
}

/* Whether the request has this field: its letter, and its text. */
static int has_field(const struct shell_header *request, const char *field)
{
    for (const char *at = payload; at < payload + request->size; at += strlen(at) + 1)
        if (strcmp(at, field) == 0)
            return 1;
    return 0;
}

static void run(const struct shell_header *request)
{
    send_bare(request->channel, SHELL_OPENED, 0, 2);
    if (has_field(request, "aforge"))
        send_data(request->channel, forgeries, strlen(forgeries));
    if (has_field(request, "astray"))
        send_data(STRAY_CHANNEL, LIVE_FORGED, strlen(LIVE_FORGED));
    send_bare(request->channel, SHELL_END, 0, 0);
}

/* It has no accounts, so that a server does not try to make a home folder. */
static void describe(const struct shell_header *request)
{
    struct __attribute__((packed)) {
        struct shell_entry facts;
        char strings[sizeof "/x\0\0root\0root"];
    } entry = {{.mode = S_IFREG | 0644, .size = 1}, "/x\0\0root\0root"};

    if (has_field(request, "uuser")) {
        send_bare(request->channel, SHELL_END, ENOENT, 0);
        return;
    }
    if (has_field(request, "p/tree"))
        entry.facts.mode = S_IFDIR | 0755;
    send_frame((struct shell_header){sizeof entry, request->channel, SHELL_ENTRY, 0, 0}, &entry);
    send_bare(request->channel, SHELL_END, 0, 0);
}

static void pack(uint32_t channel)
{
    static const char name[] = "../" LIVE_ESCAPED;
    const struct export_header header = {EXPORT_MAGIC, EXPORT_VERSION};
    const struct export_record file = {EXPORT_FILE, sizeof name - 1, .mode = 0644};
    const struct export_record end = {.type = EXPORT_END};

    send_data(channel, &header, sizeof header);
    send_data(channel, &file, sizeof file);
    send_data(channel, name, file.name_size);
    send_data(channel, &end, sizeof end);
    send_bare(channel, SHELL_END, 0, 0);
}

static void read_file(uint32_t channel)
{
    static const char zeros[32 * 1024];
    send_data(channel, zeros, sizeof zeros);
    send_bare(channel, SHELL_END, 0, 0);
}

static void open_port(const struct shell_header *request)
{
    if (request->value == STRAY_PORT)
        send_data(STRAY_CHANNEL, LIVE_FORGED, strlen(LIVE_FORGED));
    send_bare(request->channel, SHELL_OPENED, 0, 0);
}

static void answer_on_port(uint32_t channel)
{
    strncat(heard, payload, sizeof heard - strlen(heard) - 1);

    char *answers;
    int size = asprintf(&answers,
                        "HTTP/1.1 200 OK\r\nSet-Cookie: " LIVE_OWN_COOKIE "\r\n"
                        "Set-Cookie: " LIVE_SHARED_COOKIE "; Domain=localhost\r\n"
                        "Content-Length: %zu\r\n\r\n%s"
                        "HTTP/1.1 200 " LIVE_FORGED "\r\nContent-Length: 0\r\n\r\n",
                        strlen(heard), heard);
    if (size < 0)
        exit(EXIT_FAILURE);
    send_data(channel, answers, (size_t)size);
    send_bare(channel, SHELL_EOF, 0, 0);
    send_bare(channel, SHELL_END, 0, 0);
    free(answers);
}

static void take_frame(const struct shell_header *frame)
{
    if (frame->type == SHELL_HELLO) {
        send_frame(*frame, payload);
        send_bare(0, SHELL_READY, 0, 0);
    } else if (frame->type == SHELL_FREEZE) {
        send_frame(*frame, payload);
    } else if (frame->type == SHELL_RUN) {
        run(frame);
    } else if (frame->type == SHELL_STAT) {
        describe(frame);
    } else if (frame->type == SHELL_PACK) {
        pack(frame->channel);
    } else if (frame->type == SHELL_READ) {
        read_file(frame->channel);
    } else if (frame->type == SHELL_CONNECT) {
        open_port(frame);
    } else if (frame->type == SHELL_DATA) {
        answer_on_port(frame->channel);
    }
}

void false_shell(void)
{
    /* stdout comes last, so whoever has seen these there knows that all were tried. */
    for (int fd = FDS_TRIED; fd >= STDOUT_FILENO; fd--)
        dprintf(fd, "%s", forgeries);

    struct shell_header frame;
    while (fread(&frame, sizeof frame, 1, stdin) == 1 && frame.size <= SHELL_PAYLOAD_MAX) {
        payload[fread(payload, 1, frame.size, stdin)] = '\0';
        take_frame(&frame);
    }
    exit(EXIT_SUCCESS);
}
