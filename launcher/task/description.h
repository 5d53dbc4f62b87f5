/*
 * What the operator asks of a task. cli/describe.c fills it in from the command line, once, and it
 * does not change after that. It is all that the launcher knows of the operator's wishes.
 *
 * Each value has the right form. Whether it suits the image is checked by the part that uses it. A
 * path that was not given is NULL.
 */
#pragma once

#include "base/words.h"
#include "image/cache/request.h"

struct approval_settings {
    const char *program; /* it is asked about each write */
    uint64_t timeout_ms;
};

/* With {0} the guest boots. */
struct start_settings {
    bool warm;
    const char *checkpoint;      /* the file to resume */
    const struct digest *digest; /* accepts that file even if another user saved it; or NULL */
};

/* The files that cordon itself writes about the task. */
struct record_paths {
    const char *log, *result, *receipt, *plan, *suggestion;
};

struct task_description {
    /* What runs. */
    struct image_request image;
    struct words args; /* they follow the image's own */
    struct start_settings start;

    /* What the image's table is bound to, and narrowed by. */
    struct words bindings; /* GRANT=PATH */
    struct words env;      /* NAME=VALUE */
    struct words limits;   /* NAME=VALUE */
    struct words without;  /* names of grants */
    struct words secrets;  /* GRANT=SOURCE. A mistaken one may hold the secret: never show it */
    const char *proxy;

    /* The operator's word. */
    bool allows_network;
    bool requires_hardware;
    struct approval_settings approvals;
    const char *control_socket;
    bool forwards_signals;

    /* What is reported. */
    struct record_paths records;
    bool trace;
    bool timings;
};
