/* What the build puts inside cordon-check, so that it needs no other file once it is installed. */
#pragma once

extern const char embedded_kernel[], embedded_kernel_end[];
extern const char embedded_program[], embedded_program_end[];
/* What `make tcb` prints for this build. A NUL follows. */
extern const char embedded_tcb[];
