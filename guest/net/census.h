/* The text of the files in /proc/net. */
#pragma once

#include "guest/lib/format.h"

/* tcp, udp, tcp6 and udp6. */
void census_show_inet(struct text *out, int family, int protocol_number);
void census_show_unix(struct text *out);
void census_show_totals(struct text *out);

/* dev and route, from interfaces.c. */
void census_show_interfaces(struct text *out);
void census_show_routes(struct text *out);
