/*
 * The plan only proposes, as the guest did: the broker judges each write by the image's rules, and
 * holds it for an approver.
 *
 * The broker sends nothing until its record of the approval has been acknowledged, and the observer
 * here sees that record first. It marks the write as unknown on the disk, so after a kill at any
 * point the write is either unsent or marked. It also holds the courier to the plan: a request with
 * another digest, or a second approval for one write, stops the broker before it sends.
 */
#include "launcher/apply/delivery.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/json.h"
#include "base/text.h"
#include "launcher/log/notices.h"

static bool accept_approval(struct delivery *delivery, struct error *error)
{
    unsigned id = delivery->write->id;
    if (delivery->stage != DELIVERY_PROPOSED)
        return fail(error, "write %u was about to be sent twice", id);

    delivery->stage = DELIVERY_APPROVED;
    return journal_set(delivery->journal, id, (struct mark){.outcome = WRITE_UNKNOWN}, error);
}

static bool accept_record(struct delivery *delivery, const char *event, const json_t *record,
                          struct error *error)
{
    const struct planned_write *write = delivery->write;

    if (delivery->stage == DELIVERY_APPROVED && json_object_get(record, "status"))
        delivery->stage = DELIVERY_ANSWERED;

    /* Only a decision can let a request leave. A dry run is the approver's own. */
    const char *decision = json_get_text(record, "decision");
    if (!decision || strcmp(decision, "denied") == 0 || strcmp(event, "dry_run") == 0)
        return true;

    /* A read has no digest, so none gets by. */
    if (!write)
        return fail(error, "a request came that is no write of the plan");
    if (!json_text_is(record, "digest", write->digest.text))
        return fail(error, "write %u is not the write that was planned", write->id);
    if (!json_text_is(record, "grant", write->grant))
        return fail(error, "write %u is not for the grant that it names", write->id);

    if (strcmp(event, "approval") == 0)
        return accept_approval(delivery, error);
    return true;
}

static bool observe(void *context, const char *event, const json_t *record, const char *advice)
{
    struct delivery *delivery = context;
    struct error error;
    (void)advice;

    if (accept_record(delivery, event, record, &error))
        return true;
    life_fail(delivery->life, &error);
    return false;
}

struct network_observer delivery_observer(struct delivery *delivery)
{
    return (struct network_observer){.see = observe, .context = delivery};
}

/* If the band did not change, the broker denies the write and says why. */
static void note_reply(void *replied, json_t *reply)
{
    (void)reply;
    *(bool *)replied = true;
}

static void move_to_band(struct delivery *delivery, const struct band *band)
{
    struct broker_link *broker = &delivery->network->broker;
    bool replied = false;

    delivery->band = band;
    broker_call(broker, json_pack("{ss ss}", "type", "band", "name", band->name), note_reply,
                &replied);
    life_await(delivery->life, &replied);
    broker_hang_up(broker, &replied);
}

/* The task may have been in another band than its first when it planned the write. */
static void open_band_for(struct delivery *delivery, const struct grant *grant)
{
    const struct table *table = delivery->table;
    uint64_t bit = grant_bit(table, grant);
    if (delivery->band->write & bit)
        return;

    for (size_t i = 0; i < table->band_count; i++) {
        if (table->bands[i].write & bit) {
            move_to_band(delivery, &table->bands[i]);
            return;
        }
    }
}

/* `when` is "" or " before". */
static void report(unsigned id, struct mark mark, const char *when, const struct buffer *reason)
{
    CLEANUP(buffer_free) struct buffer line = {0};
    buffer_printf(&line, "Write %u: ", id);

    switch (mark.outcome) {
    case WRITE_UNSENT:
        buffer_append_text(&line, "not sent");
        break;
    case WRITE_UNKNOWN:
        buffer_printf(&line, "sent%s, and its outcome is unknown", when);
        break;
    case WRITE_FAILED:
        buffer_printf(&line, "failed%s, with status %u", when, mark.status);
        break;
    case WRITE_APPLIED:
        buffer_printf(&line, "applied%s, with status %u", when, mark.status);
        break;
    case WRITE_DROPPED:
        buffer_append_text(&line, "dropped");
        break;
    }

    if (reason->size) {
        buffer_append_text(&line, ": ");
        text_escape(&line, reason->data, reason->size);
    }
    buffer_append_text(&line, "\n");
    notice_write(STDOUT_FILENO, line.data, line.size);
}

/* The courier has read the answer, but the broker's records say whether the write has left. */
static struct mark hold_to_records(const struct delivery *delivery, struct mark mark)
{
    if (delivery->stage == DELIVERY_PROPOSED)
        return (struct mark){.outcome = WRITE_UNSENT};
    if (delivery->stage == DELIVERY_ANSWERED && mark.outcome == WRITE_UNSENT)
        return (struct mark){.outcome = WRITE_UNKNOWN};
    return mark;
}

static enum write_outcome send_write(struct delivery *delivery, const struct planned_write *write)
{
    struct mark before = journal_get(delivery->journal, write->id);
    CLEANUP(buffer_free) struct buffer reason = {0};

    const struct grant *grant = table_grant(delivery->table, write->grant);
    if (grant && delivery->band)
        open_band_for(delivery, grant);

    delivery->write = write;
    delivery->stage = DELIVERY_PROPOSED;
    struct mark mark = courier_send(delivery->courier, write, grant, delivery->network->exchanges,
                                    delivery->life, &reason);
    delivery->write = NULL;
    mark = hold_to_records(delivery, mark);

    /* A resend that never left changes nothing of what was known before. */
    struct error error;
    if (!journal_set(delivery->journal, write->id, mark.outcome == WRITE_UNSENT ? before : mark,
                     &error))
        life_fail(delivery->life, &error);

    report(write->id, mark, "", &reason);
    return mark.outcome;
}

/* Returns whether the next write may follow. */
static bool settle(struct delivery *delivery, const struct planned_write *write)
{
    struct mark mark = journal_get(delivery->journal, write->id);

    if (mark.outcome == WRITE_UNSENT || delivery->resend[write->id])
        return send_write(delivery, write) == WRITE_APPLIED;

    report(write->id, mark, " before", &(struct buffer){0});
    return mark.outcome == WRITE_APPLIED || mark.outcome == WRITE_DROPPED;
}

static void stop_at(struct delivery *delivery, unsigned id)
{
    enum write_outcome outcome = journal_get(delivery->journal, id).outcome;
    struct ending ending = {.by = ENDED_BY_EXIT, .status = EXIT_FAILURE};

    if (outcome == WRITE_FAILED || outcome == WRITE_UNKNOWN)
        error_set(&ending.message, false,
                  "write %u %s, so no later one is sent. Look at the server, and then apply again "
                  "with --resend %u or --drop %u",
                  id, outcome == WRITE_FAILED ? "failed" : "has an unknown outcome", id, id);
    else
        error_set(&ending.message, false, "stopped at write %u: apply again to go on", id);
    life_end(delivery->life, ending);
}

void delivery_run(struct delivery *delivery)
{
    const struct courier *courier = delivery->courier;
    delivery->band = delivery->table->start_band;

    for (size_t i = 0; i < courier->write_count && !life_has_ended(delivery->life); i++) {
        if (!settle(delivery, &courier->writes[i]))
            stop_at(delivery, courier->writes[i].id);
    }
    life_end(delivery->life, (struct ending){.by = ENDED_BY_EXIT, .status = EXIT_SUCCESS});
}
