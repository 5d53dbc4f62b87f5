#include <stdio.h>

#define SIZE 8
#define ALL  ((1u << SIZE) - 1)

/* Each argument has a bit set for each square of this row that is attacked from that direction. */
static unsigned count(unsigned above, unsigned left, unsigned right)
{
    unsigned ways = above == ALL;
    for (unsigned open = ALL & ~(above | left | right); open; open &= open - 1) {
        unsigned square = open & -open;
        ways += count(above | square, (left | square) << 1, (right | square) >> 1);
    }
    return ways;
}

int main(void)
{
    printf("%d queens: %u solutions\n", SIZE, count(0, 0, 0));
    return 0;
}
