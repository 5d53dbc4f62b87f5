/*
 * Showing a task's network grants on the terminal, and asking whether they are allowed. It is
 * cordon-build's, like `inspect`, whose words it uses.
 */
#pragma once

/* For TRUST_QUESTION_COMMAND (image/cache/builder.h). */
int trust_question_main(char **arguments);
