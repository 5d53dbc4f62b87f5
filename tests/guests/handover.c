/* Kernels that do not play their part in the hand-over of an output (guest/abi/export.h). */
#include "check/guests/probe.h"
#include "guest/abi/export.h"

/* Offers to be asked for its tree, and then only computes, and prints once it has been asked. */
PROBE(ignore_request)
{
    static char request;
    struct queue requests = find_queue(MACHINE_ROLE_EXPORT, 0);
    describe(&requests, 0, &request, sizeof request, VRING_DESC_F_WRITE);
    offer(&requests, 0);
    print("ready\n");

    for (;;)
        if (!is_busy(&requests))
            print("still here\n");
}

/* Sends a tree that has no end, ten entries a second, and prints once that has lasted a while. */
PROBE(dribble_export)
{
    struct queue export = find_queue(MACHINE_ROLE_EXPORT, 1);
    print("ready\n");
    send(&export, &(struct export_header){EXPORT_MAGIC, EXPORT_VERSION},
         sizeof(struct export_header));

    for (uint32_t number = 0;; number++) {
        struct export_record file = {EXPORT_FILE, .name_size = 2, .mode = 0600};
        char name[] = {(char)('a' + number / 26 % 26), (char)('a' + number % 26)};
        send(&export, &file, sizeof file);
        send(&export, name, sizeof name);

        for (uint64_t until = now_ns() + 100 * MS; now_ns() < until;)
            set_timer(TIMER_WAIT, 10 * MS);
        if (number > 30)
            print("still here\n");
    }
}

/* Says that its volume has two blocks, to which its tree is to be added. */
PROBE(claim_base)
{
    static const struct export_record base = {EXPORT_BASE, .size = 8192},
                                      end = {.type = EXPORT_END};
    struct queue export = find_queue(MACHINE_ROLE_EXPORT, 1);
    send(&export, &(struct export_header){EXPORT_MAGIC, EXPORT_VERSION},
         sizeof(struct export_header));
    send(&export, &base, sizeof base);
    send(&export, &end, sizeof end);
}
