/* Each argument is evaluated once: a clock, or a guest's memory, may differ on a second reading. */
#pragma once

#define MIN(a, b) CHOOSE(a, <, b, __COUNTER__)
#define MAX(a, b) CHOOSE(a, >, b, __COUNTER__)

/* The number gives nested uses their own names. It takes one more macro to expand it. */
#define CHOOSE(a, beats, b, number) CHOOSE_NAMED(a, beats, b, number)
#define CHOOSE_NAMED(a, beats, b, number)                                                          \
    ({                                                                                             \
        typeof(1 ? (a) : (b)) first_##number = (a), second_##number = (b);                         \
        first_##number beats second_##number ? first_##number : second_##number;                   \
    })
