/*
 * The whole of `cordon serve`, between a hostile client and a hostile shell. An input is a byte of
 * MODE_* bits, what the client sends, the byte 0xff, and the shell's frames, each
 *
 *   type:1 age:1 detail:1 value:1 size:1 payload      where age counts back from the newest channel
 *
 * There are two sandboxes. The client knows the token of "a", which is "token". The sandbox "b" is
 * private, and the client knows only its id.
 *
 * All runs on one thread, on a socket pair. The linker sends the calls that would start a task or a
 * thread here. Whenever the server would wait, the shell sends its next frame, or else ends.
 */
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/alloc.h"
#include "clients/serve/api/handlers.h"
#include "clients/serve/sandbox/lifecycle.h"
#include "clients/serve/sandbox/pump.h"
#include "net/http.h"
#include "tests/fuzz/fuzz.h"

#define MODE_HAS_KEY 1 /* the API's key is "key". Otherwise the client cannot know it. */

#define QUIET_TURNS 8 /* after so many with nothing sent, the server has no more to say */

struct stage {
    struct input frames;
    struct fleet fleet;
    struct MHD_Daemon *daemon;
    struct vm *called; /* whose shell is waited for */
    struct vm *other;  /* that of "b" */
    bool has_key;
    unsigned tokens;
    int client;
    struct buffer answers;
};

static struct stage *stage;

__typeof__(MHD_start_daemon) __wrap_MHD_start_daemon;
__typeof__(listener_start) __wrap_listener_start;
__typeof__(template_boot) __wrap_template_boot;
__typeof__(vm_request) __wrap_vm_request;
__typeof__(vm_save) __wrap_vm_save;
__typeof__(vm_stop) __wrap_vm_stop;
__typeof__(vm_flush) __wrap_vm_flush;
__typeof__(store_write) __wrap_store_write;
__typeof__(thread_start) __wrap_thread_start;
__typeof__(token_new) __wrap_token_new, __real_token_new;
__typeof__(poll) __wrap_poll, __real_poll;

struct MHD_Daemon *__wrap_MHD_start_daemon(unsigned flags, uint16_t port,
                                           MHD_AcceptPolicyCallback accept, void *for_accept,
                                           MHD_AccessHandlerCallback handle, void *for_handle, ...)
{
    va_list options;
    va_start(options, for_handle);
    stage->daemon = MHD_start_daemon_va(flags & MHD_ALLOW_UPGRADE, port, accept, for_accept, handle,
                                        for_handle, options);
    va_end(options);
    return stage->daemon;
}

bool __wrap_listener_start(const struct listener *listener, struct error *error)
{
    (void)listener, (void)error;
    return true;
}

struct vm *__wrap_template_boot(const struct template *template, const struct record *record,
                                struct failure *failure)
{
    (void)template, (void)record, (void)failure;
    struct vm *vm = xcalloc(1, sizeof *vm); /* zeros are locks that are free */
    vm->references = 1;
    vm->input = vm->control = vm->wake = -1;
    vm->link.state = SHELL_STATE_RUNNING;
    return vm;
}

static void require_allowed(const struct vm *vm)
{
    REQUIRE(stage->has_key || vm != stage->other);
}

json_t *__wrap_vm_request(struct vm *vm, json_t *request, struct failure *failure)
{
    (void)failure;
    require_allowed(vm);
    json_decref(request);
    return json_pack("{sb si s{s{}}}", "ok", true, "time_ms", 1, "grants", "web");
}

bool __wrap_vm_save(struct vm *vm, const char *path, struct failure *failure)
{
    (void)path, (void)failure;
    require_allowed(vm);
    return true;
}

void __wrap_vm_stop(struct vm *vm, const char *why)
{
    require_allowed(vm);
    pump_end(vm, why);
}

/* The shell reads all that it is sent. */
void __wrap_vm_flush(struct vm *vm)
{
    require_allowed(vm);
    stage->called = vm;
    vm->link.out.size = 0;
}

bool __wrap_store_write(const struct store *store, const struct record *record, struct error *error)
{
    (void)store, (void)record, (void)error;
    return true;
}

bool __wrap_thread_start(void *(*run)(void *argument), void *argument)
{
    run(argument);
    return true;
}

/* "t0", "t1" and so on, so that an input can name what it has made. */
struct token __wrap_token_new(void)
{
    struct token token;
    snprintf(token.text, sizeof token.text, "t%u", stage->tokens++);
    return token;
}

static void hear(struct vm *vm, const void *bytes, size_t size)
{
    shell_receive(&vm->link, bytes, size);
    for (struct shell_event event; shell_next(&vm->link, &event);)
        calls_deliver(vm, &event);
}

static void move_shell(struct vm *vm, struct input *frames)
{
    if (!frames->size || vm->link.state == SHELL_STATE_BROKEN) {
        pump_end(vm, "it has no more to say");
        return;
    }

    struct shell_header header = {.type = input_byte(frames)};
    header.channel = vm->link.last_number - input_byte(frames);
    header.detail = input_byte(frames);
    header.value = input_byte(frames);
    struct input payload = input_bytes(frames, input_byte(frames));
    header.size = (uint32_t)payload.size;
    hear(vm, &header, sizeof header);
    hear(vm, payload.data, payload.size);
}

/* Returns whether anything had come. */
static bool read_answers(void)
{
    size_t before = stage->answers.size;
    read_to_end(stage->client, &stage->answers, GIB);
    return stage->answers.size > before;
}

int __wrap_poll(struct pollfd *watches, nfds_t count, int timeout)
{
    if (!stage)
        return __real_poll(watches, count, timeout);

    for (;;) {
        read_answers();
        int ready = __real_poll(watches, count, 0);
        if (ready != 0 || timeout == 0)
            return ready;

        /* Nothing may wait for a sandbox that has ended. */
        REQUIRE(stage->called->state == VM_ALIVE);
        move_shell(stage->called, &stage->frames);
    }
}

static struct vm *add_sandbox(const struct template *template, struct record record)
{
    struct failure failure;
    struct vm *vm = __wrap_template_boot(template, &record, &failure);
    memcpy(record.template, template->name, sizeof record.template);
    record.metadata = json_pack("{ss}", "k", "v");
    record.variables = json_object();

    stage->fleet.running++;
    struct sandbox *sandbox = fleet_add(&stage->fleet, &record, vm, 0, &failure);
    sandbox_release(&sandbox);
    return vm;
}

/* The far end of the server's listening socket is never written to, so nothing is accepted. */
static void converse(struct server *server, struct input sent)
{
    int unused[2], ends[2];
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, unused) == 0);
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
    server->listener = (struct listener){unused[0], 80, .domain = "localhost"};
    REQUIRE(server_start(server, &(struct error){""}));

    const struct sockaddr nowhere = {.sa_family = AF_UNIX};
    stage->client = ends[0];
    REQUIRE(MHD_add_connection(stage->daemon, ends[1], &nowhere, sizeof nowhere) == MHD_YES);
    REQUIRE(write_all(stage->client, sent.data, sent.size));
    for (int quiet = 0; quiet < QUIET_TURNS; quiet = read_answers() ? 0 : quiet + 1)
        REQUIRE(MHD_run(stage->daemon) == MHD_YES);

    MHD_stop_daemon(stage->daemon);
    REQUIRE(server->door.count == 0);
    close(stage->client);
    close(unused[1]);
}

static bool mentions(struct input text, const char *word)
{
    for (; text.size >= strlen(word); input_byte(&text))
        if (strncasecmp(text.data, word, strlen(word)) == 0)
            return true;
    return false;
}

/* The first head. A guest's page has an origin only under its own name, and no cookie for others.
 */
static void judge_head(struct buffer *answers, struct input sent)
{
    size_t size = head_measure(answers->data, answers->size);
    if (!size)
        return;

    struct input head = {answers->data, size};
    REQUIRE(strncmp(head.data, "HTTP/1.", strlen("HTTP/1.")) == 0 && head.data[size - 2] == '\r');
    if (head.data[strlen("HTTP/1.1 ")] == '2' && !mentions(sent, ".localhost"))
        REQUIRE(mentions(head, "\r\nContent-Security-Policy: sandbox\r\n"));

    while (head.size) {
        struct input line = input_until(&head, '\n');
        if (strncasecmp(line.data, "Set-Cookie:", strlen("Set-Cookie:")) == 0)
            REQUIRE(!mentions(line, ";domain=") && !mentions(line, "; domain="));
    }
}

static void clear_fleet(struct fleet *fleet)
{
    while (fleet->members) {
        struct sandbox *sandbox = fleet->members;
        REQUIRE(sandbox->references == 1);
        if (sandbox->vm) {
            REQUIRE(sandbox->vm->references == 1 && !sandbox->vm->calls);
            pump_end(sandbox->vm, "the input has ended");
            vm_release(&sandbox->vm);
            fleet->running--;
        }
        fleet_remove(sandbox);
    }
    REQUIRE(fleet->running == 0);
}

void fuzz_serve(struct input input)
{
    const struct store store = {"/dev/null", -1}; /* no file is under that */
    struct template template = {"base", .has_user = true};
    const struct templates templates = {&template, 1};
    struct stage fresh = {.fleet = {&store, &templates, .running_max = 4}};
    stage = &fresh;
    stage->has_key = input_byte(&input) & MODE_HAS_KEY;
    struct input sent = input_until(&input, '\xff');
    stage->frames = input;

    struct token key = __real_token_new(), secret = __real_token_new();
    add_sandbox(&template,
                (struct record){{"a"}, .access_token = {"token"}, .traffic_token = {"traffic"}});
    stage->other = add_sandbox(
        &template, (struct record){
                       {"b"}, .access_token = secret, .traffic_token = secret, .is_private = true});

    struct server server = {
        .api_key = stage->has_key ? "key" : key.text,
        .fleet = &stage->fleet,
        .route = route_request,
    };
    converse(&server, sent);

    struct input answers = {stage->answers.data, stage->answers.size};
    if (!stage->has_key)
        REQUIRE(stage->fleet.count == 2 && !mentions(answers, secret.text) &&
                !mentions(answers, key.text));
    judge_head(&stage->answers, sent);

    clear_fleet(&stage->fleet);
    buffer_free(&stage->answers);
    stage = NULL;
}
