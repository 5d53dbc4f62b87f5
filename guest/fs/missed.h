/* Paths in the system's folders that programs looked for in vain. */
#pragma once

void missed_note(const char *path);

/* Sends them to the host as hints, the latest first. */
void missed_report(void);
