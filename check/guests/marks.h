/* Text that each guest holds, by which the check finds that guest's bytes in an image. */
#pragma once

#define KERNEL_MARK  "the hostile kernel is running\n"
#define PROGRAM_MARK "the hostile program has no such attempt"
