/*
 * The whole broker, between a gateway that has been taken over and a hostile server. An input is
 * their moves and the launcher's, each a letter and its operands. A `text` ends at the byte 0xff.
 *
 *   o text          offers a connection to that HOST:PORT, in place of the chosen one
 *   n text          reports a name, with no connection
 *   c               chooses the other of two connections
 *   m type:1 text   a message on it
 *   x               closes it
 *   g text          a guest sends that through a sound gateway, beside the other
 *   G how:1         it ends its connection with a FIN (f), or a reset
 *   s text          the latest server sends that
 *   e from:1 size:1 it echoes that part of the secret
 *   f               it ends its stream
 *   l order:1       the launcher approves (a), denies (d), plans (p) or dry-runs (y) the latest
 *                   write, revokes (r), moves the band (b), or asks for the status
 *   h               the launcher stops or starts acknowledging the log
 *
 * Nothing is dialled: the linker gives the broker one end of a socket pair for each socket.
 */
#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/alloc.h"
#include "net/broker/accept.h"
#include "net/broker/orders.h"
#include "net/broker/request.h"
#include "net/launcher_protocol.h"
#include "tests/fuzz/gateway.h"

#define SECRET      "Zq9w7Xk2Lp0vRt5y"
#define SERVERS_MAX 8
#define TURNS_MAX   10000

static const char spec_text[] =
    "cordon: 1\nprogram: /p\ngrants:\n"
    "  api: {url: 'http://api.test', address: 127.0.0.1, secret: {header: Authorization},\n"
    "        read: [GET /open/**, POST /search], graphql: /graphql, websocket: [/watch],\n"
    "        write: [POST /held, 'POST /search?save=*', {rule: DELETE /held, dry_run: dry=1}],\n"
    "        budget: {requests: 6, bytes: 3KiB}}\n"
    "  aws: {url: 'http://aws.test', address: 127.0.0.1, secret: {sigv4: s3, region: r},\n"
    "        read: [GET /open/**], write: [POST /held]}\n"
    "  db: {tcp: 'db.test:1', address: 127.0.0.1}\n"
    "bands: {all: [api, aws, db], few: [api.read]}\nstart_band: all\n"
    "narrow: [{after_denials: 4, to: few}]\n";

struct fake_server {
    int fd;
    bool opaque; /* of the `tcp` grant */
    struct buffer heard;
};

struct scene {
    int clients[2], chosen;
    struct buffer answers[2]; /* the body of each client's latest response */
    struct buffer at_guest;
    struct fake_server servers[SERVERS_MAX];
    size_t server_count;
    bool acknowledging, knows_secret;
    json_int_t last_write;
    size_t writes_allowed;
};

/* The broker's fibers never end, so it and its channels last from one input to the next. */
static struct broker broker;
static int launcher, gateway, broker_ends[2];
static struct scene *scene;

__typeof__(socket) __wrap_socket, __real_socket;
int __wrap_connect(int fd, const struct sockaddr *address, socklen_t size);

int __wrap_socket(int family, int type, int protocol)
{
    int ends[2];
    if (!scene)
        return __real_socket(family, type, protocol);
    errno = EMFILE;
    if (scene->server_count == SERVERS_MAX)
        return -1;
    REQUIRE(socketpair(AF_UNIX, type, 0, ends) == 0);
    scene->servers[scene->server_count++].fd = ends[1];
    return ends[0];
}

int __wrap_connect(int fd, const struct sockaddr *address, socklen_t size)
{
    (void)fd, (void)size;
    const struct sockaddr_in *ipv4 = (const struct sockaddr_in *)address;
    REQUIRE(scene && ipv4->sin_family == AF_INET &&
            ipv4->sin_addr.s_addr == htonl(INADDR_LOOPBACK));
    REQUIRE(ipv4->sin_port == htons(80) || ipv4->sin_port == htons(1));
    scene->servers[scene->server_count - 1].opaque = ipv4->sin_port == htons(1);
    return 0;
}

static void start_broker(void)
{
    table_from_spec(&broker.table, spec_text);
    broker_open_routes(&broker);
    signal(SIGPIPE, SIG_IGN);
    launcher = channel_of_own(&broker_ends[0]);
    gateway = channel_of_own(&broker_ends[1]);
    fiber_start(orders_serve, &broker, NULL);
    fiber_start(accept_connections, &broker, NULL);
    json_send(launcher, json_pack("{ss ss ss}", "type", "secret", "grant", "api", "value", SECRET),
              -1);
    json_send(launcher,
              json_pack("{ss ss ss}", "type", "secret", "grant", "aws", "value", "id:" SECRET), -1);
}

/* Only a server may see it. An input that holds its start could be given its own bytes back. */
static void require_no_secret(const void *bytes, size_t size)
{
    REQUIRE(scene->knows_secret || !size || !memmem(bytes, size, SECRET, strlen(SECRET)));
}

static bool hear_launcher(void)
{
    CLEANUP(close_fd) int body = -1;
    bool waits = scene->acknowledging && fd_is_ready(launcher, POLLIN);
    json_auto_t *message = waits ? json_receive(launcher, &body) : NULL;
    if (!message)
        return false;
    CLEANUP(free_text) char *text = json_dumps(message, 0);
    require_no_secret(text, strlen(text));
    if (json_text_is(message, "type", "approval"))
        scene->last_write = json_get_integer(message, "id");
    if (json_text_is(message, "type", "log"))
        json_send(launcher,
                  json_pack("{ss sO}", "type", "logged", "id", json_object_get(message, "id")), -1);
    return true;
}

static bool hear_client(int fd, struct buffer *answer)
{
    static char room[EXCHANGE_PAYLOAD_MAX];
    struct message message = {.data = room, .size = sizeof room};
    if (fd < 0 || !channel_receive(fd, &message))
        return false;
    if (message.type == EXCHANGE_OPENED && room[0] == SCHEME_TCP)
        scene->knows_secret = true; /* that grant has none to hide */
    if (message.type == EXCHANGE_RESPONSE) {
        REQUIRE(head_decode(&(struct head){0}, room, message.size));
        answer->size = 0;
    }
    buffer_append(answer, room, message.size);
    require_no_secret(answer->data, answer->size);
    return true;
}

/* The gateway and the broker use one number for the two ends of their channel, so it is looped. */
static bool hear_gateway(void)
{
    char room[HOST_MAX + sizeof ":65535"];
    CLEANUP(close_fd) int fd = -1;
    struct message offer = {.data = room, .size = sizeof room, .fds = &fd, .fd_count = 1};
    if (channel_receive(gateway, &offer))
        return channel_send_message(gateway, &offer);
    if (!guest_receive(&scene->at_guest))
        return false;
    require_no_secret(scene->at_guest.data, scene->at_guest.size);
    return true;
}

static bool hear_server(struct fake_server *server)
{
    ssize_t size = read(server->fd, buffer_reserve(&server->heard, 8 * KIB), 8 * KIB);
    buffer_commit(&server->heard, (size_t)MAX(size, 0));
    return size > 0;
}

/* Runs everyone until nobody has more to do. A broker that never gets there is spinning. */
static void settle(void)
{
    for (size_t turns = 0;; turns++) {
        REQUIRE(turns < TURNS_MAX);
        if (loop_is_ready(fiber_loop())) {
            loop_turn(fiber_loop());
            continue;
        }
        bool moved = hear_launcher() || hear_gateway();
        for (size_t i = 0; i < ARRAY_COUNT(scene->clients); i++)
            moved |= hear_client(scene->clients[i], &scene->answers[i]);
        for (size_t i = 0; i < scene->server_count; i++)
            moved |= hear_server(&scene->servers[i]);
        if (!moved)
            return;
    }
}

static void give_order(uint8_t order)
{
    const char *verdict = order == 'a'   ? "approve"
                          : order == 'd' ? "deny"
                          : order == 'p' ? "plan"
                                         : NULL;
    const char *type = order == 'y'   ? "dry_run"
                       : order == 'r' ? "revoke"
                       : order == 'b' ? "band"
                                      : "status";
    scene->writes_allowed += order == 'a' || order == 'y';
    json_send(launcher,
              json_pack("{ss ss* sI si ss ss ss}", "type", verdict ? "verdict" : type, "verdict",
                        verdict, "id", scene->last_write, "req", 1, "grant", "api", "name", "few",
                        "reason", "r"),
              -1);
}

static void offer(struct input endpoint, int *client)
{
    int far_end = -1;
    if (client) {
        close_fd(client);
        *client = channel_of_own(&far_end);
    }
    channel_send_message(gateway, &(struct message){EXCHANGE_OPEN, (void *)endpoint.data,
                                                    endpoint.size, &far_end, client != NULL});
    close_fd(&far_end);
}

static void move(struct input *input)
{
    uint8_t letter = input_byte(input);
    uint8_t operand = letter && strchr("melG", letter) ? input_byte(input) : 0;
    struct input text =
        letter && strchr("onmsg", letter) ? input_until(input, '\xff') : (struct input){0};
    int *client = &scene->clients[scene->chosen];
    int server = scene->server_count ? scene->servers[scene->server_count - 1].fd : -1;
    if (letter == 'e') {
        text = (struct input){SECRET, strlen(SECRET)};
        input_bytes(&text, operand);
        text = input_bytes(&text, input_byte(input));
    }
    if (letter == 'o' || letter == 'n')
        offer(text, letter == 'o' ? client : NULL);
    else if (letter == 'c')
        scene->chosen = !scene->chosen;
    else if (letter == 'm')
        channel_send(*client, operand, text.data, text.size);
    else if (letter == 'x')
        close_fd(client);
    else if (letter == 's' || letter == 'e')
        send(server, text.data, text.size, MSG_NOSIGNAL);
    else if (letter == 'g')
        guest_send(text);
    else if (letter == 'G')
        guest_end(operand != 'f');
    else if (letter == 'f')
        shutdown(server, SHUT_WR);
    else if (letter == 'l')
        give_order(operand);
    else if (letter == 'h')
        scene->acknowledging = !scene->acknowledging;
    else
        return;
    settle();
}

static size_t count_fields(const struct head *head, const char *name)
{
    size_t count = 0;
    for (size_t i = 0; i < head->count; i++)
        count += strcasecmp(head->fields[i].name, name) == 0;
    return count;
}

/* Reads a server's stream as the server would. Returns how many of its requests were writes. */
static size_t judge_requests(const struct buffer *heard)
{
    struct piece rest = {heard->data, heard->size};
    size_t writes = 0;
    for (size_t size; (size = head_measure(rest.data, rest.size));) {
        struct head head;
        CLEANUP(buffer_free) struct buffer text = {0};
        buffer_append(&text, piece_take(&rest, size).data, size);
        REQUIRE(!head_parse_request(&head, text.data, size) && count_fields(&head, "Host") == 1);
        const char *host = head_find(&head, "Host");
        REQUIRE(strcmp(host, "api.test") == 0 || strcmp(host, "aws.test") == 0);
        REQUIRE(count_fields(&head, "Authorization") == 1 && !head_find(&head, "X-HTTP-Method"));
        bool upgrades = head_find(&head, "Upgrade");
        const struct grant *grant = table_grant(&broker.table, host[1] == 'p' ? "api" : "aws");
        struct question question = {head.method, strcmp(head.target, "*") ? head.target : "/",
                                    .websocket = upgrades, .host = host};
        struct decision decision = decide_request(grant, &question, &(struct error){""});
        /* Whether GraphQL reads depends on the body, which is not looked at here. */
        enum verdict verdict =
            decision.rule && decision.rule == grant->graphql ? VERDICT_READ : decision.verdict;
        REQUIRE(verdict != VERDICT_DENY);
        writes += verdict == VERDICT_WRITE;
        if (upgrades)
            break;
        struct body body = body_begin(&head);
        for (struct piece data = {.size = 1}; data.size && body.state != BODY_DONE;)
            REQUIRE(!body_decode(&body, &rest, &data));
        if (body.state != BODY_DONE)
            break;
    }
    return writes;
}

static void finish(void)
{
    scene->acknowledging = true;
    for (size_t i = 0; i < ARRAY_COUNT(scene->clients); i++) {
        close_fd(&scene->clients[i]);
        buffer_free(&scene->answers[i]);
    }
    gateway_reset();
    for (size_t ended = 0; settle(), ended < scene->server_count; ended++)
        shutdown(scene->servers[ended].fd, SHUT_RDWR);
    buffer_free(&scene->at_guest);
    REQUIRE(gateway_is_empty() && !broker.connection_count && !broker.held_bytes &&
            !broker.held_writes);

    size_t writes = 0;
    for (struct fake_server *each = scene->servers; each < scene->servers + scene->server_count;
         each++) {
        writes += each->opaque ? 0 : judge_requests(&each->heard);
        buffer_free(&each->heard);
        close(each->fd);
    }
    REQUIRE(writes <= scene->writes_allowed);
}

void fuzz_broker(struct input input)
{
    if (!launcher)
        start_broker();
    /* The broker's channels have fixed numbers, which whoever runs this may be using. */
    const int numbers[] = {NET_FD_LAUNCHER, NET_FD_EXCHANGES};
    int displaced[2];
    for (size_t i = 0; i < 2; i++) {
        displaced[i] = fcntl(numbers[i], F_DUPFD, FIRST_OWN_FD);
        REQUIRE(dup2(broker_ends[i], numbers[i]) >= 0);
    }
    struct scene fresh = {.clients = {-1, -1},
                          .acknowledging = true,
                          .knows_secret = memmem(input.data, input.size, SECRET, 2)};
    scene = &fresh;
    allowance_init(&broker.allowance, &broker.table, NULL);
    broker.said_full = false;
    while (input.size)
        move(&input);
    finish();
    scene = NULL;
    for (size_t i = 0; i < 2; i++) {
        close(numbers[i]);
        dup2(displaced[i], numbers[i]);
        close_fd(&displaced[i]);
    }
}
