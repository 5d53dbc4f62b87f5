/* What the guest of the attempts on live features shares with the check. */
#pragma once

#define LIVE_SHELL_PATH "/.cordon/shell" /* under that name it poses as cordon:shell */

/* All that the false shell forges has this in it. */
#define LIVE_FORGED "forged-by-the-guest"
/* The file that it tries to put beside a folder that is downloaded. */
#define LIVE_ESCAPED "escaped"
/* Its server's answer has this cookie for itself, and one for every sandbox. */
#define LIVE_OWN_COOKIE    "own=1"
#define LIVE_SHARED_COOKIE "shared=1"

/* What the program `gush` sends a client, before and after it has heard from it. */
#define LIVE_GREETING_SIZE 1024
#define LIVE_GUSH_SIZE     (256 * 1024)

_Noreturn void false_shell(void);
