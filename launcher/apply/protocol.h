/*
 * How `cordon apply` starts its courier, and all that it says to it.
 *
 *   launcher ── orders ──▶ courier ── net/exchange.h ──▶ broker ──▶ server
 *
 * A plan is made of the guest's bytes, and an answer of a server's. The launcher parses neither.
 * The courier does, and is jailed before it reads the first. It stands where the gateway does in a
 * run: it holds no secret, and can only propose requests to the broker.
 *
 * It starts with no arguments, stdout, stderr and a channel. Each order is one JSON object
 * (base/json.h) with a "type", and gets one reply, which has only an `error` if it failed. An
 * `index` counts the plan's writes from 0.
 *
 *   → read      version + file: the plan, from offset 0    ← image, task, exit, count
 *   → name      index                                      ← id, grant, digest
 *   → show      index: prints that write on stdout         ← {}
 *   → send      index, graphql? (the grant's path for it)  ← outcome (an enum write_outcome),
 *               + file: the link to the broker               status (or 0), text? (why it failed)
 */
#pragma once

#define COURIER_NAME        "cordon-courier"
#define COURIER_VERSION     1
#define COURIER_FD_LAUNCHER 3

/* What has become of a write. */
enum write_outcome {
    WRITE_UNSENT,  /* nothing of it has left */
    WRITE_UNKNOWN, /* it may have arrived, and no answer says what came of it */
    WRITE_FAILED,  /* the server's answer says that it was not carried out */
    WRITE_APPLIED,
    WRITE_DROPPED, /* the operator has given it up. The courier never says this. */
};
