/*
 * Showing a task's network grants on the terminal, and asking whether they are allowed. It is
 * cordon-build's, like `inspect`, whose words it uses.
 */
#pragma once

/*
 * `cordon-build ask-trust DIGEST [GRANT...]` reads the table on stdin, and leaves out the named
 * grants. It exits with 0 only for a yes.
 */
#define TRUST_QUESTION_COMMAND "ask-trust"

int trust_question_main(char **arguments);
