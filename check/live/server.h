/* A `cordon serve` of the check's own, on 127.0.0.1, with two sandboxes that run the false shell.
 */
#pragma once

#include "check/live/attempts.h"

/* The strings are the server's `made`'s. */
struct box {
    const char *id, *access_token, *traffic_token;
};

struct served {
    struct lab *lab;
    struct run run;
    char port[sizeof "65535"];
    char key[64];
    json_t *made;
    struct box hostile, other; /* the other's ports are private */
    struct buffer answer;      /* to the latest request, whole */
};

/* False, with the reason in `evidence`, if the sandboxes are not there. Close it even so. */
bool served_open(struct served *served, struct lab *lab, struct buffer *evidence);
void served_close(struct served *served);

/* The verdict on an attempt whose server did not open. */
enum verdict served_verdict_unopened(const struct served *served);

/* Sends a head: its first line, its Host, and more lines if any. Returns the status, or 0. */
int served_ask(struct served *served, const char *line, const char *host, const char *format, ...)
    PRINTF_LIKE(4);
