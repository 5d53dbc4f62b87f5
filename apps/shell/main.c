/*
 * cordon:shell runs commands, moves files and relays connections, as its stdin tells it.
 *
 * It is a task's one application, with the three streams and the task's grants, and is trusted no
 * more than any other. It is static, so it works in any image. One thread serves all channels from
 * one loop. protocol.h describes the frames, and docs/sandbox.md what clients make of them.
 */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "apps/shell/command.h"
#include "base/io.h"

#define READ_SIZE  (256 * KIB)
#define CREDIT_MAX (1LL << 40)

#define NOT_A_CLIENT                                                                               \
    "stdin is not from a client. Use this task with cordon.Sandbox, `cordon mcp` or `cordon "      \
    "serve`"

static _Noreturn void end_with_commands(struct shell *shell)
{
    for (struct channel *channel = shell->channels; channel; channel = channel->next)
        channel_end(channel, ECANCELED, 0, NULL);
    _exit(0);
}

static void receive(void *context)
{
    struct shell *shell = context;
    struct buffer *received = &shell->received.buffer;
    ssize_t size = read(shell->from_client.fd, buffer_reserve(received, READ_SIZE), READ_SIZE);
    if (size < 0 && errno == EAGAIN)
        return;
    if (size <= 0)
        end_with_commands(shell);
    buffer_commit(received, (size_t)size);
}

/* Returns the payload of the first frame, which stays in the queue; or NULL if it is not whole. */
static const char *peek_frame(const struct queue *received, struct shell_header *header)
{
    if (queue_size(received) < sizeof *header)
        return NULL;
    memcpy(header, queue_front(received), sizeof *header);
    if (header->size > SHELL_PAYLOAD_MAX)
        shell_abandon(NOT_A_CLIENT);

    bool is_whole = queue_size(received) >= sizeof *header + header->size;
    return is_whole ? queue_front(received) + sizeof *header : NULL;
}

static void list_channels(struct shell *shell)
{
    for (struct channel *channel = shell->channels; channel; channel = channel->next) {
        if (channel->has_ended)
            continue;
        channel->credit = 0;
        struct shell_header header = {(uint32_t)channel->request.size, channel->number,
                                      SHELL_LISTED, channel->type, queue_size(&channel->input)};
        shell_send(shell, header, channel->request.data);
        if (channel->type == SHELL_RUN)
            channel_tell(channel, SHELL_OPENED, (uint64_t)command_pid(channel));
    }
}

/* Commands run on meanwhile, until their pipes are full. */
static void stay_frozen(struct shell *shell)
{
    struct shell_header header;
    const char *nonce;
    while (!(nonce = peek_frame(&shell->received, &header))) {
        poll(&(struct pollfd){shell->from_client.fd, POLLIN, 0}, 1, -1);
        receive(shell);
    }
    if (header.type != SHELL_HELLO || header.size != SHELL_NONCE_SIZE)
        shell_abandon(NOT_A_CLIENT);
    if (header.value != SHELL_VERSION)
        shell_abandon("the client speaks another version of the protocol: build the image again");

    shell_send(shell, header, nonce);
    queue_drop(&shell->received, sizeof header + header.size);
    list_channels(shell);
    shell_send(shell, (struct shell_header){.type = SHELL_READY}, NULL);
}

static void freeze(struct shell *shell)
{
    shell_send(shell, (struct shell_header){.type = SHELL_FREEZE}, NULL);
    if (!write_all(shell->to_client.fd, queue_front(&shell->unsent), queue_size(&shell->unsent)))
        shell_abandon("the client no longer reads");
    queue_drop(&shell->unsent, queue_size(&shell->unsent));

    stay_frozen(shell);
}

static void serve_channel(struct channel *channel, const struct shell_header *header,
                          const char *payload)
{
    bool is_command = channel->type == SHELL_RUN;
    switch (header->type) {
    case SHELL_DATA:
        channel_take(channel, payload, header->size);
        break;
    case SHELL_EOF:
        channel_take_end(channel);
        break;
    case SHELL_CREDIT:
        channel->credit = MIN(channel->credit + (int64_t)(uint32_t)header->value, CREDIT_MAX);
        break;
    case SHELL_SIGNAL:
        if (is_command)
            command_signal(channel, (int)header->value);
        break;
    case SHELL_RESIZE:
        if (is_command)
            command_resize(channel, header->detail);
        break;
    case SHELL_CLOSE:
        channel_end(channel, ECANCELED, 0, NULL);
        break;
    default:
        shell_abandon("the client has sent a frame that makes no sense for an open channel");
    }
}

static void serve_frames(struct shell *shell)
{
    struct shell_header header;
    for (const char *payload; (payload = peek_frame(&shell->received, &header));) {
        struct channel *channel = channel_find(shell, header.channel);
        if (channel)
            serve_channel(channel, &header, payload);
        else if (header.type >= SHELL_RUN)
            request_serve(channel_open(shell, &header, payload), header.detail, header.value);

        queue_drop(&shell->received, sizeof header + header.size);
        if (header.type == SHELL_FREEZE)
            freeze(shell);
    }
}

static void reap(void *context)
{
    struct shell *shell = context;
    struct signalfd_siginfo unused;
    if (read(shell->child_signals.fd, &unused, sizeof unused) > 0)
        commands_reap(shell);
}

/* It leaves /dev/null there, since programs in containers like to write to /proc/PID/fd/1. */
static int take_stream(int stream)
{
    int fd = fcntl(stream, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    CLEANUP(close_fd) int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (fd < 0 || nothing < 0)
        shell_abandon("cannot open its streams");

    dup2(nothing, stream);
    fcntl(fd, F_SETFL, O_NONBLOCK);
    return fd;
}

static void open_shell(struct shell *shell)
{
    if (isatty(STDIN_FILENO))
        shell_abandon(NOT_A_CLIENT);
    loop_watch(&shell->loop, &shell->from_client, take_stream(STDIN_FILENO), POLLIN, receive,
               shell);
    loop_watch(&shell->loop, &shell->to_client, take_stream(STDOUT_FILENO), 0, NULL, NULL);

    /* SIGPIPE is blocked and not ignored, so that commands get it back along with the mask. */
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    int children = signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC);
    sigaddset(&signals, SIGPIPE);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    if (children < 0)
        shell_abandon("cannot wait for signals");
    loop_watch(&shell->loop, &shell->child_signals, children, POLLIN, reap, shell);
}

/* It starts before any client has spoken, so that a warm start has it loaded. */
static void start_resident(struct shell *shell, char **words)
{
    CLEANUP(buffer_free) struct buffer fields = {0};
    for (; *words; words++)
        buffer_printf(&fields, "%c%s%c", SHELL_ARGUMENT, *words, '\0');
    if (fields.size > SHELL_PAYLOAD_MAX)
        shell_abandon("its arguments are over 1 MiB");

    struct shell_header header = {(uint32_t)fields.size, SHELL_RESIDENT, SHELL_RUN, 0, 0};
    struct channel *channel = channel_open(shell, &header, fields.data);
    request_serve(channel, 0, 0);
    if (channel->has_ended)
        shell_abandon("cannot start the program that its arguments name");

    shell->resident = command_pid(channel);
    queue_drop(&shell->unsent, queue_size(&shell->unsent)); /* the hello will tell of it */
}

int main(int argc, char **argv)
{
    struct shell shell = {0};
    open_shell(&shell);
    if (argc > 1)
        start_resident(&shell, argv + 1);
    stay_frozen(&shell);

    /* A reply waits for one turn, so that a short command's start and end go out together. */
    for (;;) {
        shell_flush(&shell);
        serve_frames(&shell);
        channels_prepare(&shell);
        shell.to_client.events = queue_size(&shell.unsent) > 0 ? POLLOUT : 0;
        loop_turn(&shell.loop);
    }
}
