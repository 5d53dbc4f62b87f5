#include "launcher/task/network.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/text.h"
#include "net/launcher_protocol.h"
#include "policy/keys.h"

#define LINK_BUFFER (2 * MIB)
#define DRAIN_NS    NS_PER_SECOND
#define SEED_SIZE   32

/* What the helpers say. Each function is false if the message breaks the protocol. */

static bool observer_accepts(const struct network *network, const char *event, const json_t *record,
                             const char *advice)
{
    const struct network_observer *observer = &network->observer;
    return !observer->see || observer->see(observer->context, event, record, advice);
}

static bool take_record(struct network *network, json_t *message)
{
    const char *event = json_get_text(message, "event");
    json_t *record = json_object_get(message, "record");
    json_t *id = json_object_get(message, "id");
    if (!event || !id || !json_is_object(record))
        return false;

    /* Only the launcher says where a task's records begin and end. */
    if (strcmp(event, "start") == 0 || strcmp(event, "end") == 0)
        return false;

    bool sync = json_is_true(json_object_get(message, "sync"));
    if (!log_record(network->log, event, json_incref(record), sync)) {
        helper_kill(&network->broker.helper);
        return true;
    }

    const char *advice = json_get_text(message, "notice");
    const char *limit = json_get_text(record, "limit");
    bool is_denial = json_text_is(record, "decision", "denied");
    if (advice && is_denial)
        advice_note_denial(network->advice, advice);
    if (advice && !(is_denial && network->observer.tells_denials))
        notices_show(network->log->notices, advice);
    if (limit)
        log_limit(network->log, limit);

    if (observer_accepts(network, event, record, advice))
        broker_tell(&network->broker, json_pack("{ss sO}", "type", "logged", "id", id));
    else
        helper_kill(&network->broker.helper);
    return true;
}

static bool hear_broker(void *context, json_t *message, int *fd)
{
    struct network *network = context;
    CLEANUP(free_text) char *type = xstrdup(json_get_text(message, "type") ?: "");
    json_object_del(message, "type");

    if (strcmp(type, "log") == 0)
        return take_record(network, message);
    if (strcmp(type, "reply") == 0)
        return broker_take_reply(&network->broker, message);
    if (strcmp(type, "approval") == 0)
        return approvals_add(network->approvals, message, fd);

    if (strcmp(type, "cancel") == 0) {
        approvals_cancel(network->approvals, json_get_integer(message, "id"));
        return true;
    }
    if (strcmp(type, "ready") == 0) {
        network->broker.helper.ready = true;
        return true;
    }
    return false;
}

/* The gateway says one thing, before it has read a byte of the guest's. */
static bool hear_gateway(void *context, json_t *message, int *fd)
{
    struct network *network = context;
    const char *ca = json_get_text(message, "ca");
    if (network->gateway.ready || *fd >= 0 || !json_text_is(message, "type", "ready") || !ca)
        return false;

    network->ca = xstrdup(ca);
    network->gateway.ready = true;
    return true;
}

/*
 * The gateway's address book (net/launcher_protocol.h), on its way into and out of checkpoints. The
 * names in it are the guest's, and the launcher only copies them.
 */

/* The member of a checkpoint's network state that holds the book. */
#define ADDRESSES_MEMBER "addresses"

static bool was_revoked(const json_t *state, const struct grant *grant)
{
    const json_t *saved = json_object_get(json_object_get(state, "grants"), grant->name);

    return json_is_true(json_object_get(saved, "revoked"));
}

/*
 * A checkpoint of version 0.1.0 has no book. That gateway numbered the hosts of the grants that
 * were not left out, in order, and then the names under wildcards as they were asked for.
 *
 * A grant that was left out is saved as revoked, just like one that had an address and was then
 * revoked. So the numbers are certain only up to the first such grant. All that follow are retired:
 * a program that remembers one is refused, and must look the name up again.
 */
static void rebuild_book(struct buffer *text, const struct table *table, const json_t *state)
{
    json_auto_t *numbered = json_object();

    for (size_t i = 0; i < table->grant_count; i++) {
        const struct grant *grant = &table->grants[i];
        const char *host = grant->server.host;

        if (!grant->endpoint || host[0] == '*' || json_object_get(numbered, host))
            continue;
        if (was_revoked(state, grant))
            break;

        json_object_set_new(numbered, host, json_null());
        buffer_printf(text, "%s\n", host);
    }

    for (size_t line = json_object_size(numbered); line < NET_NAMES_MAX; line++)
        buffer_append_text(text, "\n");
}

/* The size is sealed, so that neither side can make the other's mapping fault. */
static bool fill_file(int file, const struct buffer *text)
{
    if (ftruncate(file, NET_BOOK_SIZE) != 0)
        return false;
    if (fcntl(file, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0)
        return false;
    return pwrite_all(file, text->data, text->size, 0);
}

/*
 * Returns the file of a new book, or -1 with errno. `state` is the network's in the checkpoint that
 * is resumed, or NULL.
 */
static int open_book(const struct table *table, const json_t *state)
{
    CLEANUP(buffer_free) struct buffer text = {0};
    if (state && !json_get_bytes(state, ADDRESSES_MEMBER, &text))
        rebuild_book(&text, table, state);

    int file = memfd_create("addresses", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (file >= 0 && !fill_file(file, &text))
        close_fd(&file);
    return file;
}

bool network_save_addresses(const struct network *network, json_t *state)
{
    char *text = mmap(NULL, NET_BOOK_SIZE, PROT_READ, MAP_SHARED, network->addresses, 0);
    if (text == MAP_FAILED)
        return false;

    /* The gateway may write meanwhile, so it is a copy that is encoded. */
    CLEANUP(buffer_free) struct buffer copy = {0};
    buffer_append(&copy, text, strnlen(text, NET_BOOK_SIZE));
    munmap(text, NET_BOOK_SIZE);

    json_set_bytes(state, ADDRESSES_MEMBER, copy.data, copy.size);
    return true;
}

/* Starting and stopping. */

static void set_key(json_t *message, const char *name, const uint8_t bytes[SEED_SIZE])
{
    char hex[2 * SEED_SIZE + 1];
    text_hex(hex, bytes, SEED_SIZE);
    json_set_text(message, name, hex);
    explicit_bzero(hex, sizeof hex);
}

/* The gateway makes certificates for these alone. */
static json_t *list_hosts(const struct loaded_task *loaded)
{
    json_t *hosts = json_array();
    for (size_t i = 0; i < loaded->table.grant_count; i++) {
        const struct grant *grant = &loaded->table.grants[i];
        if (grant->endpoint && loaded_has_network_grant(loaded, grant))
            json_array_append_new(hosts, json_string(grant->server.host));
    }
    return hosts;
}

static bool start_gateway(struct network *network, const struct network_settings *settings,
                          struct error *error)
{
    if (settings->has_checkpoints) {
        network->addresses = open_book(&network->loaded->table, settings->state);
        if (network->addresses < 0)
            return fail_errno(error, "cannot make the gateway's address book");
    }

    int frames[2];
    if (!channel_pair(frames))
        return fail_errno(error, "cannot make the guest's link");
    network->frames = frames[0];

    /* Only for speed: the host may allow less. */
    const int room = LINK_BUFFER;
    for (size_t i = 0; i < ARRAY_COUNT(frames); i++)
        setsockopt(frames[i], SOL_SOCKET, SO_SNDBUF, &room, sizeof room);

    network->gateway = (struct network_helper){
        .life = network->life, .name = NET_GATEWAY_NAME, .hear = hear_gateway, .context = network};
    const int links[] = {network->exchanges, frames[1]};
    if (!helper_start(&network->gateway, links, ARRAY_COUNT(links), error))
        return false;

    json_t *message =
        json_pack("{ss si so sb}", "type", "start", "version", NET_PROTOCOL_VERSION, "hosts",
                  list_hosts(network->loaded), "listens", network->listeners.count > 0);
    set_key(message, "seed", settings->seed.bytes);
    return helper_tell(&network->gateway, message, network->addresses);
}

static bool uses_identity(const struct loaded_task *loaded)
{
    for (size_t i = 0; i < loaded->table.grant_count; i++) {
        const struct grant *grant = &loaded->table.grants[i];
        if (loaded_has_network_grant(loaded, grant) &&
            grant->credential.kind == CREDENTIAL_IDENTITY)
            return true;
    }
    return false;
}

static bool add_identity_key(json_t *message, struct error *error)
{
    CLEANUP(key_wipe) struct key key;
    if (!key_load(KEY_IDENTITY, &key, error))
        return false;
    set_key(message, "identity_key", key.bytes);
    return true;
}

static bool start_broker(struct network *network, const struct network_settings *settings,
                         int exchanges, struct error *error)
{
    const struct loaded_task *loaded = network->loaded;

    /* The book is the gateway's, and may be larger than a message. */
    json_auto_t *state = json_copy((json_t *)settings->state);
    json_object_del(state, ADDRESSES_MEMBER);
    json_object_del(state, ADDRESSES_MEMBER "_base64");

    json_auto_t *message =
        json_pack("{ss si ss ss ss* ss* sO*}", "type", "start", "version", NET_PROTOCOL_VERSION,
                  "task", network->log->id, "image", digest_format(&loaded->image.digest).text,
                  "proxy", settings->proxy, "checkpoint", settings->checkpoint, "state", state);
    json_set_integer(message, "without", loaded->without);
    if (settings->planning)
        json_object_set_new(message, "planning", json_true());
    if (uses_identity(loaded) && !add_identity_key(message, error))
        return false;

    CLEANUP(close_fd) int table = memory_file("table", loaded->encoded.data, loaded->encoded.size);
    if (table < 0)
        return fail_errno(error, "cannot pass the table on");

    struct network_helper *broker = &network->broker.helper;
    *broker = (struct network_helper){
        .life = network->life, .name = NET_BROKER_NAME, .hear = hear_broker, .context = network};
    if (!helper_start(broker, &exchanges, 1, error))
        return false;
    return helper_tell(broker, json_incref(message), table);
}

bool network_start(struct network *network, const struct network_settings *settings,
                   struct error *error)
{
    /* Keys and secrets are about to pass through messages. */
    json_wipe_on_free();

    int exchanges[2];
    if (!channel_pair(exchanges))
        return fail_errno(error, "cannot make a socket for the broker");
    network->exchanges = exchanges[0];
    network->addresses = -1;

    if (!network->without_gateway && !start_gateway(network, settings, error))
        return false;
    if (!start_broker(network, settings, exchanges[1], error))
        return false;
    return listeners_start(&network->listeners, &network->broker, network->log, error);
}

bool network_await_start(struct network *network, const struct network_settings *settings)
{
    /* The guest is given the gateway's certificate. */
    if (!network->without_gateway)
        life_await(network->life, &network->gateway.ready);

    /* The broker may finish starting while the guest does, unless it has a proxy to refuse. */
    if (settings->proxy)
        life_await(network->life, &network->broker.helper.ready);
    return !life_has_ended(network->life);
}

/* Asks until no request is in flight, or time is up. */
static void drain_broker(struct network *network)
{
    struct watch *patience = &network->broker.helper.channel;
    patience->deadline = loop_now() + DRAIN_NS;

    for (;;) {
        json_auto_t *status = broker_last_status(&network->broker, patience);
        json_t *state = json_object_get(status, "state");
        if (state) {
            json_decref(network->last_state);
            network->last_state = json_incref(state);
        }
        if (json_get_integer(status, "in_flight") == 0)
            return;
    }
}

void network_stop(struct network *network)
{
    listeners_stop(&network->listeners);
    drain_broker(network);

    helper_kill(&network->broker.helper); /* now, so that the two die side by side */
    process_kill(&network->gateway.process);
    process_kill(&network->broker.helper.process);
    broker_fail_calls(&network->broker);
}
