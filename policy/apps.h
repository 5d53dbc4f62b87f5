/*
 * The guest programs that come with cordon (apps/). A spec names one as "cordon:NAME", and only
 * then is it in the image. They are ordinary, untrusted applications.
 */
#pragma once

#define APP_PREFIX "cordon:"
#define APP_FOLDER "/.cordon/" /* where an image holds them, each under its NAME */

#define APP_SHELL      APP_PREFIX "shell"
#define APP_SHELL_PATH APP_FOLDER "shell"

/* The paths of the Python and Node notebooks. */
#define APP_PYTHON_CELLS_PATH APP_FOLDER "cells.py"
#define APP_NODE_CELLS_PATH   APP_FOLDER "cells.js"
