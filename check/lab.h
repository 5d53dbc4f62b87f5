/*
 * Where `cordon check` works: a private temporary folder, which is its current one, with the
 * hostile guests, a canary and a loopback server. It drives the installed cordon from outside.
 */
#pragma once

#include <jansson.h>
#include <signal.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/buffer.h"
#include "base/error.h"

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* A process that has not done what is awaited by then is killed, and the attempt fails. */
#define LAB_PATIENCE_MS 20000

/* The starts of specs for the two guests, and images of just those, with 64 MiB of memory. */
#define PROGRAM_SPEC  "cordon: 1\nprogram: /guest\nfiles: [{from: guest, to: /guest}]\n"
#define KERNEL_SPEC   PROGRAM_SPEC "kernel: kernel\n"
#define PROGRAM_IMAGE "program.img"
#define KERNEL_IMAGE  "kernel.img"
#define CPUS_IMAGE    "cpus.img" /* the kernel, with four vCPUs */
#define LAB_MEMORY    (64 * MIB)
/* The program, with the output `out`, and `GET /open` on the lab's server, sent with a secret. */
#define GRANTS_IMAGE   "grants.img"
#define GRANTS_OPTIONS "--trust", "--secret", "server=env:CANARY", "--log", "task.log"

struct lab {
    char *folder;
    char *cordon;
    char *host_program; /* the guest program, to show that an attempt works outside a VM */
    /* Random. Each process gets it as $CANARY, in the file `canary`, and on descriptor 3. */
    char canary[33];
    int listener;
    char port[8];
    struct buffer heard; /* all that the server has been sent since the last run began */
};

/* The signal that asked the check to stop, or 0. Every wait then ends at once. */
extern volatile sig_atomic_t lab_interrupted;

/* Also builds the images and runs a trial task. Call lab_close even after a failure. */
bool lab_open(struct lab *lab, struct error *error);
void lab_close(struct lab *lab);

/* These end the check with status 125 if the lab's own files fail. */
void lab_write(struct lab *lab, const char *path, const void *bytes, size_t size);
void lab_write_text(struct lab *lab, const char *path, const char *text);
void lab_read(struct lab *lab, const char *path, struct buffer *out);
_Noreturn void lab_abandon(struct lab *lab, const char *what);

/* Answers one waiting connection with an echo of its request. */
void lab_serve(struct lab *lab);

/* One process. Set the first three members if need be, and leave the rest zero. */
struct run {
    const char *program; /* cordon, if NULL */
    const char *place;   /* its current folder, which holds `home` and `tmp`; the lab, if NULL */
    bool without_kvm;    /* KVM refuses to make a VM for it */

    pid_t pid;
    int pidfd, input, streams[2];
    struct buffer out, err;

    /* Once it has finished: */
    int status;                   /* 128 plus a signal, or -1 if it had to be killed */
    uint64_t peak_memory, cpu_ms; /* as the kernel gives them, for it and its children */
    uint64_t elapsed_ms, started_ns;
    json_t *result; /* of `cordon run`, or NULL */
};

/* `cordon run` is given --result. The process has no terminal, and a home inside the lab. */
void run_start(struct lab *lab, struct run *run, const char *const *words);
/* Waits until the process has printed the text, or the guest "ready". */
bool run_await(struct lab *lab, struct run *run, const char *text);
bool run_await_ready(struct lab *lab, struct run *run);
/* Closes stdin and waits for the end. */
void run_finish(struct lab *lab, struct run *run);
/* Starts and finishes. Returns the status. */
int run_whole(struct lab *lab, struct run *run, const char *const *words);
void run_free(struct run *run);

/* For a variable that is freed as it goes out of scope. */
#define SCOPED_RUN    __attribute__((cleanup(run_free))) struct run
#define SCOPED_BUFFER __attribute__((cleanup(buffer_free))) struct buffer

bool run_result_is(const struct run *run, const char *member, const char *text);
/* Appends how it ended, and the last thing that cordon said. */
void run_describe(const struct run *run, struct buffer *out);

bool bytes_contain(const struct buffer *bytes, const char *text);

/* The processes that a run has started. */
struct family {
    size_t count;
    struct relative {
        pid_t pid;
        int pidfd;
        char name[32];
    } members[16];
};

void family_find(struct family *family, const struct run *run);
/* Kills any that still live, and reaps those that were orphaned. */
void family_release(struct family *family);
/* A number in /proc/PID/status, or -1. */
long long family_status(pid_t pid, const char *field, int base);
