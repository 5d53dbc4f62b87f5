/*
 * The whole launcher, with helpers that have been taken over, a control client and perhaps a
 * stranger's checkpoint. An input starts with one byte of MODE_* bits. With MODE_FROM there follow
 * the checkpoint's facts on a line, and "offset:1 line", which overwrites its header. Then come
 * moves, each a letter and its operands, played whenever the launcher has nothing left to do:
 *
 *   c line            a control request
 *   b line, B line    a message from the broker, without or with a file
 *   g line            one from the gateway
 *   o line            output of the guest's
 *   i line            input for it, in the target `live`
 *   w offset:2 line   overwrites the monitor's answer
 *   m type:1 size:1   a message from the monitor: with size 1 its whole answer, or else that much
 *   q                 the helpers stop or start answering questions as sound ones would
 *   x who:1           a helper or the client goes away
 *
 * The target `launcher` runs `steps` or `run`, and `live` runs `live`.
 *
 * No process is started and none is signalled: the linker sends those calls here.
 */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/channel.h"
#include "base/json.h"
#include "base/process.h"
#include "cli/commands.h"
#include "image/build/seal.h"
#include "launcher/log/reader.h"
#include "launcher/steps/file.h"
#include "net/launcher_protocol.h"
#include "policy/spec.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/lifetime.h"
#include "vmm/protocol.h"

#define MODE_RUN         1 /* and not `steps` */
#define MODE_PLAN        2
#define MODE_FROM        4
#define MODE_FROM_DIGEST 8

#define NO_PID    (1 << 23) /* above every real one */
#define TURNS_MAX 10000

enum party {
    CLIENT,
    MONITOR,
    BROKER,
    GATEWAY,
    PARTIES
};

struct stage {
    struct input moves;
    int ends[PARTIES], guest_output;
    int guest_input;       /* only a live task has this, and a socket for its client */
    struct buffer replies; /* that came on that */
    struct monitor_answer answer;
    bool has_steps, mute, told_to_approve;
    size_t turns;
};

static struct stage *stage;

__typeof__(process_spawn) __wrap_process_spawn, __real_process_spawn;
__typeof__(kill) __wrap_kill, __real_kill;
__typeof__(loop_turn) __wrap_loop_turn, __real_loop_turn;
__typeof__(fsync) __wrap_fsync, __wrap_fdatasync;

int __wrap_fsync(int fd)
{
    return fcntl(fd, F_GETFD) < 0 ? -1 : 0;
}

int __wrap_fdatasync(int fd)
{
    return __wrap_fsync(fd);
}

bool __wrap_process_spawn(struct process *process, const struct spawn *spawn, struct error *error)
{
    if (!stage)
        return __real_process_spawn(process, spawn, error);
    if (strcmp(spawn->argv[0], "cordon-build") == 0)
        return fail(error, "there is no adviser here");
    enum party who = strcmp(spawn->argv[0], MONITOR_NAME) == 0       ? MONITOR
                     : strcmp(spawn->argv[0], NET_GATEWAY_NAME) == 0 ? GATEWAY
                                                                     : BROKER;
    REQUIRE(who != BROKER || strcmp(spawn->argv[0], NET_BROKER_NAME) == 0);
    int end = stage->ends[who] = dup(spawn->fds[who == MONITOR ? FD_CHANNEL : NET_FD_LAUNCHER]);
    REQUIRE(fcntl(end, F_SETFL, O_NONBLOCK) == 0);
    if (who != MONITOR)
        json_send(end, json_pack("{ss ss}", "type", "ready", "ca", "PEM"), -1);
    *process = (struct process){NO_PID + (pid_t)who, dup(STDIN_FILENO)};
    return true;
}

static void report(uint32_t type, enum outcome_kind ending)
{
    struct monitor_answer answer = stage->answer;
    answer.outcome.kind = answer.outcome.kind ?: ending;
    channel_send(stage->ends[MONITOR], type, &answer, type < MESSAGE_PAUSED ? 0 : sizeof answer);
}

/* Even a mute monitor answers what the launcher would wait seconds for. */
static void serve_monitor(void)
{
    static char body[CHANNEL_SIZE_MAX];
    int fds[CHANNEL_FDS_MAX];
    for (struct message message;
         message = (struct message){0, &body, sizeof body, fds, ARRAY_COUNT(fds)},
         channel_receive(stage->ends[MONITOR], &message);) {
        if (message.type == MESSAGE_TASK && stage->has_steps)
            stage->guest_output = dup(fds[STDOUT_FILENO]);
        while (message.fd_count)
            close(fds[--message.fd_count]);
        uint64_t asked = message.type <= MONITOR_SAVE && !stage->mute ? message.type : MONITOR_RUN;
        if (message.type == MESSAGE_HOLD || message.type == MESSAGE_RELEASE)
            report(MESSAGE_DONE, OUTCOME_RUNNING);
        else if (message.type == MESSAGE_STOP || asked == MONITOR_FINISH)
            report(MESSAGE_ENDED, asked == MONITOR_FINISH ? OUTCOME_EXITED : OUTCOME_STOPPED);
        else if (asked != MONITOR_RUN)
            report(asked == MONITOR_RUN_UNTIL_IDLE ? MESSAGE_PAUSED : MESSAGE_ANSWER,
                   OUTCOME_RUNNING);
    }
}

int __wrap_kill(pid_t pid, int signal)
{
    if (!stage)
        return __real_kill(pid, signal);
    REQUIRE(pid > NO_PID + CLIENT && pid < NO_PID + PARTIES);
    if (signal == SIGKILL)
        close_fd(&stage->ends[pid - NO_PID]);
    serve_monitor();
    return 0;
}

static bool serve_broker(void)
{
    CLEANUP(close_fd) int file = -1;
    if (poll(&(struct pollfd){stage->ends[BROKER], POLLIN, 0}, 1, 0) <= 0)
        return false;
    json_auto_t *message = json_receive(stage->ends[BROKER], &file);
    REQUIRE(stage->told_to_approve || !json_text_is(message, "verdict", "approve"));
    if (json_object_get(message, "req") && !stage->mute)
        json_send(stage->ends[BROKER],
                  json_pack("{ss sO s{}}", "type", "reply", "req", json_object_get(message, "req"),
                            "state"),
                  -1);
    return message;
}

/* `save` makes a file where it is told to, so only names in the current folder get through. */
static void send_request(struct input line)
{
    json_auto_t *request = json_parse_object(line.data, line.size, &(struct error){0});
    if (strchr(json_get_text(request, "path") ?: "", '/'))
        return;
    stage->told_to_approve |= json_text_is(request, "op", "approve");
    write_all(stage->ends[CLIENT], line.data, line.size);
    write_all(stage->ends[CLIENT], "\n", 1);
}

static void send_json(enum party who, struct input text, bool with_file)
{
    CLEANUP(close_fd) int file = with_file ? file_of((struct input){"body\x1b\xff", 6}) : -1;
    channel_send_message(stage->ends[who],
                         &(struct message){1, (void *)text.data, text.size, &file, with_file});
}

static void overwrite(void *bytes, size_t size, uint64_t offset, struct input text)
{
    offset %= size;
    memcpy((char *)bytes + offset, text.data, MIN(text.size, size - offset));
}

static void move(struct input *input)
{
    uint8_t letter = input_byte(input);
    uint64_t operand = input_number(input, letter == 'w' || letter == 'm' ? 2 : letter == 'x');
    struct input line =
        letter && strchr("cbBgiow", letter) ? input_until(input, '\n') : (struct input){0};
    if (letter == 'c')
        send_request(line);
    else if (letter == 'b' || letter == 'B' || letter == 'g')
        send_json(letter == 'g' ? GATEWAY : BROKER, line, letter == 'B');
    else if (letter == 'o')
        write_all(stage->guest_output, line.data, line.size);
    else if (letter == 'i')
        write_all(stage->guest_input, line.data, line.size);
    else if (letter == 'w')
        overwrite(&stage->answer, sizeof stage->answer, operand, line);
    else if (letter == 'm')
        channel_send(stage->ends[MONITOR], operand & 0xff, &stage->answer,
                     operand >> 8 == 1 ? sizeof stage->answer : operand >> 8);
    else if (letter == 'q')
        stage->mute = !stage->mute;
    else if (letter == 'x')
        close_fd(&stage->ends[operand % PARTIES]);
}

/* Returns whether any had come. */
static bool read_replies(void)
{
    size_t before = stage->replies.size;
    if (stage->guest_input >= 0)
        read_to_end(stage->ends[CLIENT], &stage->replies, GIB);
    return stage->replies.size > before;
}

/* When the moves run out the parties go away, in order, and the launcher has to end. */
void __wrap_loop_turn(struct loop *loop)
{
    while (stage && !loop_is_ready(loop)) {
        if (read_replies() || serve_broker())
            continue;
        if (stage->moves.size) {
            move(&stage->moves);
            continue;
        }
        int *next = stage->ends;
        for (; *next < 0; next++)
            REQUIRE(next < stage->ends + PARTIES - 1);
        close_fd(next);
    }
    REQUIRE(!stage || stage->turns++ < TURNS_MAX);
    __real_loop_turn(loop);
}

static struct digest write_image(void)
{
    struct table table;
    struct buffer sections[IMAGE_ROOT] = {{0}, {"s", 1, 0}, {"k", 1, 0}};
    table_from_spec(&table,
                    "cordon: 1\nprogram: /p\nlimits: {time: 365d}\nbands: {b: [a]}\nstart_band: b\n"
                    "grants: {a: {url: 'http://a.test', read: [GET /], write: [PUT /x]}}\n");
    table_encode(&table, &sections[IMAGE_TABLE]);
    struct image image;
    struct error error;
    REQUIRE(seal_begin(&image, open("image", O_RDWR | O_CREAT, 0600), sections, &error));
    REQUIRE(ftruncate(image.fd, (off_t)(image.offsets[IMAGE_ROOT] + IMAGE_BLOCK_SIZE)) == 0);
    REQUIRE(seal_hash_root(&image, IMAGE_BLOCK_SIZE, &(struct progress){0}, &error));
    REQUIRE(seal_finish(&image, sections, &error));
    return image.digest;
}

/* Returns the digest that its maker would give out. *forged is whether the header was changed. */
static struct digest write_checkpoint(const struct digest *image, struct input *input, bool *forged)
{
    struct error error;
    struct digest digest;
    struct checkpoint_header sealed, header;
    struct input text = input_until(input, '\n');
    json_t *facts = json_parse_object(text.data, text.size, &error) ?: json_object();
    int fd = open("checkpoint", O_RDWR | O_CREAT, 0600);
    REQUIRE(checkpoint_seal(fd, image, facts, &digest, &error) &&
            checkpoint_read_header(fd, &sealed));
    header = sealed;
    uint8_t offset = input_byte(input);
    overwrite(&header, sizeof header, offset, input_until(input, '\n'));
    REQUIRE(pwrite_all(fd, &header, sizeof header, 0));
    *forged = memcmp(&header, &sealed, sizeof header) != 0;
    return sha256_of(&header, offsetof(struct checkpoint_header, mac));
}

/* Gives a live task the streams that it demands. Returns the option that names its control socket.
 */
static char *connect_live(struct stage *fresh)
{
    int output[2], control[2];
    REQUIRE(pipe(output) == 0 && dup2(output[1], STDOUT_FILENO) == STDOUT_FILENO);
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, control) == 0);

    fresh->guest_input = fresh->ends[CLIENT];
    fresh->ends[CLIENT] = control[0];
    return xasprintf("--control-fd=%d", control[1]);
}

/* A live task's replies go where those of the others are, for judge_streams. */
static void keep_replies(void)
{
    read_replies();
    struct input replies = {stage->replies.data, stage->replies.size};
    while (replies.size && replies.data[replies.size - 1] != '\n')
        replies.size--; /* the client left in the middle of this one */
    REQUIRE(dup2(file_of(replies), STDOUT_FILENO) == STDOUT_FILENO);
}

static int launch(struct input input, bool is_live)
{
    bool forged = false;
    uint8_t mode = input_byte(&input);
    struct digest image = write_image();
    struct words words = {0};
    const char *always[] = {"image", "--trust", "--log=log", "--result=result"};
    for (size_t i = 0; i < ARRAY_COUNT(always); i++)
        words_add(&words, always[i]);
    if (mode & MODE_PLAN)
        words_add(&words, "--plan=plan");
    if (mode & MODE_FROM) {
        struct digest digest = write_checkpoint(&image, &input, &forged);
        words_add(&words, "--from=checkpoint");
        if (mode & MODE_FROM_DIGEST)
            words_add(&words, xasprintf("--from-digest=%s", digest_format(&digest).text));
    }

    int requests[2];
    REQUIRE(pipe(requests) == 0 && dup2(requests[0], STDIN_FILENO) == STDIN_FILENO);
    struct stage fresh = {
        input, {requests[1], -1, -1, -1}, .guest_output = -1, .guest_input = -1, .answer.done = 1};
    if (is_live)
        words_add(&words, connect_live(&fresh));

    const char *name = mode & MODE_RUN ? "run" : "steps";
    int (*command)(const struct options *) = mode & MODE_RUN ? command_run : command_steps;
    struct options options;
    struct error error;
    REQUIRE(options_parse(command_find(is_live ? "live" : name), (char **)words.items, &options,
                          &error));

    fresh.has_steps = !is_live && !(mode & MODE_RUN);
    stage = &fresh;
    int status = (is_live ? command_live : command)(&options);
    if (is_live)
        keep_replies();
    stage = NULL;

    /* The log is opened once the image and the checkpoint have been accepted. */
    bool accepted = access("log", F_OK) == 0;
    REQUIRE(accepted ? !forged || mode & MODE_FROM_DIGEST
                     : mode & MODE_FROM && status == STATUS_REFUSED);
    return status;
}

static void judge_streams(void)
{
    struct buffer replies = {0}, shown = {0};
    file_take(dup(STDOUT_FILENO), &replies);
    file_take(dup(STDERR_FILENO), &shown);
    for (struct input rest = {replies.data, replies.size}; rest.size;) {
        struct input line = input_until(&rest, '\n');
        json_t *object = json_parse_object(line.data, line.size, &(struct error){0});
        REQUIRE(json_object_get(object, "event") || json_is_boolean(json_object_get(object, "ok")));
    }
    REQUIRE(is_safe_to_show(&shown));
    for (const char *line = shown.data; *line; line = strchrnul(line, '\n') + 1)
        REQUIRE(strncmp(line, "cordon: ", 8) == 0 && strchr(line, '\n'));
}

static void judge_records(int status)
{
    struct error error;
    struct buffer text = {0};
    REQUIRE(status >= 0 && status <= UINT8_MAX && read_path("result", &text, MIB));
    json_t *result = json_parse_object(text.data, text.size, &error);
    REQUIRE(result && json_get_integer(result, "exit") == status);

    struct log_reader reader = {.fd = open("log", O_RDONLY)};
    enum log_state state = reader.fd < 0 ? LOG_FINISHED : LOG_RECORD;
    while (state == LOG_RECORD)
        state = log_next(&reader, &error);
    REQUIRE(state == LOG_FINISHED);
}

static void play(struct input input, bool is_live)
{
    lifetime_begin();
    int status = launch(input, is_live);
    judge_streams();
    judge_records(status);
    lifetime_end();
}

void fuzz_launcher(struct input input)
{
    play(input, false);
}

void fuzz_live(struct input input)
{
    play(input, true);
}
