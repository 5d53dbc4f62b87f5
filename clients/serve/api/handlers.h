/* E2B's API: every handler that router.c can choose. docs/e2b.md says what each supports. */
#pragma once

#include "clients/serve/http/server.h"

/* The version of E2B's in-guest service that these match. Clients refuse newer features by it. */
#define ENVD_VERSION "0.5.7"

/* router.c */
bool route_request(struct exchange *exchange);

/* These need the API's key. sandboxes.c: */
extern const struct handler create_sandbox, describe_sandbox, kill_sandbox, connect_sandbox,
    pause_sandbox, fork_sandbox, set_sandbox_timeout, set_sandbox_network, create_snapshot,
    delete_snapshot;
/* lists.c and metrics.c: */
extern const struct handler list_sandboxes, list_snapshots, measure_sandbox;

/* These need a sandbox's token. processes.c: */
extern const struct handler start_process, connect_process, list_processes, send_input, close_input,
    send_signal, resize_terminal;
/* filesystem.c and transfers.c: */
extern const struct handler stat_path, list_folder, make_folder, move_path, remove_path,
    watch_folder, download_file, upload_files;
/* notebook.c: */
extern const struct handler execute_code, create_context, list_contexts, remove_context,
    restart_context;

/* proxy.c */
extern const struct handler relay_to_port;
