/*
 * What cordon:shell and its client say to each other, on the shell's stdin and stdout. No trusted
 * process knows this protocol. clients/c/shell/ and clients/python/cordon/_wire.py speak it.
 *
 * A frame is a struct shell_header and then `size` bytes of payload. Numbers are little-endian.
 *
 * Channels. Each request opens a channel, under a new number that the client chooses. The shell
 * ends each channel with exactly one SHELL_END, and ignores frames for channels that have ended.
 *
 * Flow. The shell sends SHELL_DATA, SHELL_ENTRY and SHELL_CHANGE only while the channel's credit is
 * above zero, and each costs its whole size, header included. Credit starts at zero. The other way,
 * a channel may have SHELL_WINDOW bytes of data that no SHELL_TAKEN has answered. So a slow reader
 * holds up its own channel and no other.
 *
 * Checkpoints. A frozen shell sends nothing, and waits for SHELL_HELLO. It starts so, and a client
 * freezes it before a checkpoint, so a restored shell is never in the middle of a frame. The client
 * skips all output up to the echo of its hello, which is how it passes over an abandoned past. The
 * shell then lists its channels, so that a client that has never seen it can take over.
 */
#pragma once

#include <stdint.h>

#define SHELL_VERSION     1
#define SHELL_PAYLOAD_MAX (1U << 20)
#define SHELL_WINDOW      (1U << 20)
#define SHELL_NONCE_SIZE  16
#define SHELL_CHANNEL_MAX 0x7fffffffU

/* If the shell has arguments, it starts them as a command on this channel. Clients count from 2. */
#define SHELL_RESIDENT 1

struct shell_header {
    uint32_t size;
    uint32_t channel; /* 0 for the shell itself */
    uint32_t type;
    uint32_t detail;
    uint64_t value;
};

enum shell_type {
    /* On channel 0 */
    SHELL_HELLO = 1, /* value: the version. The payload is a nonce. It is echoed, and sets every
                        channel's credit to zero. SHELL_LISTED frames and SHELL_READY follow. */
    SHELL_FREEZE,    /* It is echoed once all earlier output is out. Only a hello may follow it. */
    SHELL_READY,

    /* Either way */
    SHELL_DATA = 16, /* From the shell, detail is an enum shell_stream. */
    SHELL_EOF,       /* No more data. A terminal gets ^D. The shell sends it only for a relay. */

    /* To the shell */
    SHELL_CREDIT = 32, /* value: bytes to add */
    SHELL_SIGNAL,      /* value: a signal for the process group. SIGKILL goes to the session. */
    SHELL_RESIZE,      /* detail: SHELL_TERMINAL_SIZE() */
    SHELL_CLOSE,       /* Ends the channel now, with ECANCELED. A command is killed. */

    /* From the shell */
    SHELL_OPENED = 48, /* Once a command, watch or relay works. value: a command's process id */
    SHELL_TAKEN,       /* value: bytes of data that have left the window */
    SHELL_ENTRY,  /* A struct shell_entry, then four strings: name, link target, owner, group */
    SHELL_CHANGE, /* detail: an enum shell_change. The payload is the path from the watch. */
    SHELL_LISTED, /* An open channel. detail: its request's type. value: bytes in its window.
                     The payload is the request's. For a command, SHELL_OPENED follows. */
    SHELL_END,    /* detail: 0 or an errno. value: a command's wait status. The payload may
                     name what failed. A command that outlasted its time has ETIMEDOUT. */

    /* Requests. The payload is strings, each a letter of enum shell_field, text, and a NUL. */
    SHELL_RUN =
        64,       /* detail: SHELL_TERMINAL_SIZE(), or 0 for pipes. value: a time-out in ms, or 0 */
    SHELL_READ,   /* value: the offset */
    SHELL_WRITE,  /* detail: enum shell_flag. value: the mode. Missing folders are made. */
    SHELL_STAT,   /* detail: enum shell_flag. It gives one entry. */
    SHELL_LIST,   /* value: how many levels, from 1. Names are paths from the folder. */
    SHELL_MKDIR,  /* With its parents. EEXIST if it is there. value: the mode */
    SHELL_REMOVE, /* detail: enum shell_flag */
    SHELL_MOVE,
    SHELL_WATCH,   /* detail: enum shell_flag. It ends with EOVERFLOW if changes were lost. */
    SHELL_SPACE,   /* It gives a struct shell_space, as data. */
    SHELL_CONNECT, /* value: a TCP port on the guest's loopback. Send no data before it opens. */
    SHELL_PACK,    /* A folder, as a stream on stdout. tree.h describes this and the next. */
    SHELL_UNPACK,
};

enum shell_field {
    SHELL_ARGUMENT = 'a', /* one for each word of a command */
    SHELL_VARIABLE = 'e', /* NAME=VALUE, over the shell's own */
    SHELL_PATH = 'p',
    SHELL_TARGET = 't', /* of a move */
    SHELL_FOLDER = 'd', /* where a command runs, and where relative paths start */
    SHELL_USER = 'u',   /* NAME or UID, and perhaps :GROUP. In a path, "~" is that user's home. */
    SHELL_NOTE = 'n',   /* the client's own, which only SHELL_LISTED gives back */
};

enum shell_flag {
    SHELL_RECURSIVE = 1, /* remove, watch */
    SHELL_FOLLOW = 2,    /* stat: describe what a link leads to */
    SHELL_APPEND = 4,    /* write */
    SHELL_SET_MODE = 8,  /* write: without it a file keeps its mode, and a new one gets 0644 */
};

/* The payload of a command's SHELL_END, with no errno, if the kernel has killed it for memory. */
#define SHELL_OUT_OF_MEMORY "out of memory"

#define SHELL_TERMINAL_SIZE(rows, columns) ((uint32_t)(rows) << 16 | (uint32_t)(columns))

enum shell_stream {
    SHELL_STDOUT = 1, /* also a terminal's output, a file's bytes and a relay's */
    SHELL_STDERR,
};

enum shell_change {
    SHELL_CREATED = 1, /* or moved here */
    SHELL_WRITTEN,
    SHELL_REMOVED,
    SHELL_MOVED_AWAY,
    SHELL_ATTRIBUTES,
};

struct shell_entry {
    uint32_t mode, uid, gid;
    uint32_t mtime_ns;
    int64_t mtime;
    uint64_t size;
};

struct shell_space {
    uint64_t total, available; /* bytes */
};
