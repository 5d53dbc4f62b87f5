/* The least that a server can be: answers each line `A + B` with the sum. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(void)
{
    for (char line[64]; fgets(line, sizeof line, stdin);) {
        const char *plus = strchr(line, '+');
        if (!plus)
            return 1;
        printf("%ld\n", strtol(line, NULL, 10) + strtol(plus + 1, NULL, 10));
        fflush(stdout);
    }
    return 0;
}
