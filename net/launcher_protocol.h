/*
 * How the launcher starts the gateway and the broker, and all that it says to them.
 *
 *   monitor ── frames ──▶ gateway ── exchange.h ──▶ broker ──▶ upstream
 *
 * Both start with no arguments, an empty environment, stderr, and the descriptors below, each one
 * end of a channel. The launcher ends both. One that exits before that says why on stderr, and
 * that must end the task.
 *
 * On the launcher's channel (base/json.h) a message is one JSON object with a
 * "type". "+ file" marks those that carry a descriptor, and "?" an optional member. The
 * broker always reads, so the launcher may block when it sends.
 *
 * Gateway
 *   → start     version, seed (64 hex digits), hosts: [the host pattern of each network grant],
 *               listens (boolean): whether the broker may offer it connections.
 *               The CA's key comes from the seed alone, so a task that trusted one gateway trusts
 *               every later one that has the same seed.
 *               + file, if the task has checkpoints: the address book, NET_BOOK_SIZE bytes that
 *               both map. It is lines of text and then zeros. Line N, from 0, is the name that has
 *               the address NET_NAMES_BASE + N, or is empty if that address is retired. The gateway
 *               only adds lines, and the launcher only copies them to and from checkpoints.
 *   ← ready     ca: the certificate, as PEM
 *
 * Broker
 *   → start     version, task (its id), image ("sha256:…"), proxy? (URL),
 *               without (a set of grants, as in policy/table.h),
 *               identity_key? (KEY_IDENTITY, as 64 hex digits),
 *               planning? (true under --plan),
 *               checkpoint? (the digest of the one resumed), state? (from a status reply)
 *               + file: the table, as table_encode writes it, from offset 0
 *   → secret    grant, value, expires? (Unix seconds). Send each before the guest runs, and again
 *               to renew it. For SigV4 the value is KEY_ID:SECRET_KEY or KEY_ID:SECRET_KEY:TOKEN.
 *               Check it first with secret_check.
 *   → listen    grant + file: a non-blocking socket that listens, for that `listen` grant
 *   ← ready     the broker is confined. Nothing need wait for this.
 *
 *   ← log       id, event, record: {…}, sync (boolean), notice? (lines for stderr)
 *   → logged    id, once the record is in the log, and on the disk if `sync`. Nothing leaves the
 *               broker before this. If the log cannot be written, end the task and do not answer.
 *               docs/network.md lists the records. One with a `limit` names a limit that tripped.
 *
 *   ← approval  id (1, 2, …), grant, rule, method, url, headers: [{name, value | value_base64}],
 *               digest, can_dry_run (boolean) + file: the body, sealed; its offset means nothing
 *   → verdict   id, verdict: "approve" | "deny" | "plan", by (who decided, for the log),
 *               reason? (told to the task), plan_id (with "plan"). The launcher keeps the time.
 *   ← cancel    id, reason: the write is off, and a verdict that crosses this is ignored
 *
 *   Each of these has a `req` (a number), and gets one reply with that `req`, and `error` (a
 *   sentence) if it failed. The broker logs each itself, and needs that acknowledged first.
 *   → dry_run   id: of a write that still waits     ← reply  status, body | body_base64, truncated
 *   → revoke    grant                               ← reply  once its connections are cut
 *   → band      name                                ← reply
 *   → status                                        ← reply  in_flight (a count), tunnels (how
 *               many of those are tcp or WebSocket), state:
 *               {band?, denials, elapsed_ms, grants: {NAME: {requests, bytes, revoked, may_read,
 *               may_write}}}. may_* are false once the task has narrowed itself.
 */
#pragma once

#include "base/channel.h"
#include "base/error.h"
#include "guest/abi/net.h"
#include "policy/host.h"
#include "policy/table.h"

#define NET_PROTOCOL_VERSION 1

#define NET_GATEWAY_NAME "cordon-gateway"
#define NET_BROKER_NAME  "cordon-broker"

#define NET_FD_LAUNCHER  3
#define NET_FD_EXCHANGES 4 /* joins the gateway, or `cordon apply`, to the broker */
#define NET_FD_FRAMES    5 /* the gateway only: joins it to the monitor */

#define NET_BOOK_LINES_MAX (2UL * NET_NAMES_MAX) /* as many may be retired as are in use */
#define NET_BOOK_SIZE      (NET_BOOK_LINES_MAX * (HOST_MAX + 1))

#define NET_SECRET_MAX    (16 * KIB)
#define NET_HELD_BODY_MAX (64 * MIB) /* of one request that the broker holds whole */
#define NET_HELD_MAX      64         /* writes that wait for approval at once */

/* Whether the value can serve as this grant's secret. The error never quotes it. */
bool secret_check(const struct grant *grant, const char *value, struct error *error);
