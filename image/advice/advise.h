/* The process behind ADVICE_COMMAND (protocol.h). */
#pragma once

int advise_main(char **arguments);
