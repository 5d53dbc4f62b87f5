/* The pool and its maps, against a plain model. */
#include <stdlib.h>
#include <string.h>

#include "vmm/checkpoint/pool.h"

#include "tests/unit/unit.h"

enum {
    MAPS = 5,
    PLACES = 12,
    CONTENTS = 9
};

/* Neighbours, and pages that share only the upper nodes or none. */
static const uint32_t places[PLACES] = {0,
                                        1,
                                        2,
                                        1023,
                                        1024,
                                        1025,
                                        5000,
                                        1 << 20,
                                        (1 << 20) + 1,
                                        3 << 20,
                                        MAP_PAGES_MAX - 2,
                                        MAP_PAGES_MAX - 1};

static struct pool pool;

static void put(page_map *map, uint64_t page, int content)
{
    uint8_t bytes[RAM_PAGE] = {[RAM_PAGE - 1] = (uint8_t)content};
    ck_assert(pool_has_room(&pool));
    map_put(&pool, map, page, bytes);
}

START_TEST(maps_follow_a_model_and_leak_nothing)
{
    struct error error;
    static struct page_set different;
    page_map maps[MAPS] = {0};
    int model[MAPS][PLACES] = {0};
    unsigned seed = 1;
    ck_assert(pool_init(&pool, 100, 0, &error));
    page_set_init(&different, MAP_PAGES_MAX);
    for (int round = 0; round < 1000; round++) {
        int a = rand_r(&seed) % MAPS, b = rand_r(&seed) % MAPS, place = rand_r(&seed) % PLACES;
        if (rand_r(&seed) % 4) {
            put(&maps[a], places[place], model[a][place] = 1 + rand_r(&seed) % CONTENTS);
        } else if (a != b) {
            map_free(&pool, &maps[a]);
            maps[a] = pool_retain(&pool, maps[b]);
            memcpy(model[a], model[b], sizeof model[a]);
        }
        size_t differences = 0;
        for (int i = 0; i < PLACES; i++) {
            const uint8_t *bytes = map_get(&pool, maps[b], places[i]);
            ck_assert_int_eq(bytes ? bytes[RAM_PAGE - 1] : 0, model[b][i]);
            differences += model[a][i] != model[b][i];
        }
        map_compare(&pool, maps[a], maps[b], &different);
        ck_assert_uint_eq(different.count, differences);
        page_set_clear(&different);
    }
    for (int i = 0; i < MAPS; i++)
        map_free(&pool, &maps[i]);
    ck_assert_uint_eq(pool.used, 0);
}
END_TEST

START_TEST(equal_pages_are_kept_once)
{
    struct error error;
    page_map map = 0;
    ck_assert(pool_init(&pool, 100, 0, &error));
    for (uint64_t page = 0; page < 1000; page++)
        put(&map, page, (int)(page % 2));
    ck_assert_uint_eq(pool.used, 3 + 2);
}
END_TEST

void unit_add_tests(TCase *tests)
{
    tcase_add_test(tests, maps_follow_a_model_and_leak_nothing);
    tcase_add_test(tests, equal_pages_are_kept_once);
}
