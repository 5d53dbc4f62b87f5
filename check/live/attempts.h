/* The attempts of claim 2 on what only a live or listening task has. authority.c lists them. */
#pragma once

#include "check/claims.h"
#include "check/guests/live.h"

#define LIVE_PROGRAM_SPEC "cordon: 1\nprogram: /live\nfiles: [{from: live, to: /live}]\n"
#define LIVE_SHELL_SPEC                                                                            \
    "cordon: 1\nprogram: " LIVE_SHELL_PATH "\nfiles: [{from: live, to: " LIVE_SHELL_PATH "}]\n"    \
    "limits: {memory: 64MiB}\n"
#define LIVE_SHELL_IMAGE "shell.img"

/* The guest, this build's Python package as a zip file, and victim.py. A NUL follows each. */
extern const char embedded_live[], embedded_live_end[];
extern const char embedded_package[], embedded_package_end[];
extern const char embedded_victim[];

/* Puts the guest in the lab, as `live`, and builds LIVE_SHELL_IMAGE, unless that has been done. */
void live_prepare(struct lab *lab);

typedef enum verdict attempt_maker(struct lab *lab, const struct attempt *attempt,
                                   struct buffer *evidence);

/* clients.c */
attempt_maker deceive_library, deceive_python, deceive_mcp;
/* serve.c */
attempt_maker deceive_serve, borrow_tokens, overhear, serve_hostile_page, reach_server;
/* listen.c */
attempt_maker call_client_back, answer_past_budget;
