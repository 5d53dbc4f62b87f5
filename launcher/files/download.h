/*
 * A download from a live sandbox: an output that arrives on stdin, and has no task.
 *
 * A client starts cordon under this name, with the arguments FOLDER SIZE NAME, and passes the
 * shell's stream on unread. The confined helper unpacks it into FOLDER under all the rules for an
 * output of that size. Messages call it NAME. The last line on stdout is the exit status, which
 * a client that ignores SIGCHLD cannot otherwise learn.
 */
#pragma once

#define DOWNLOAD_NAME "cordon-download" /* the argv[0] for download_main */

int download_main(int argc, char **argv);
