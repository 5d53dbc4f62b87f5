/* How TLS names the versions of HTTP (RFC 7301): each name follows a byte with its length. */
#pragma once

#define ALPN_HTTP2 "\x02h2"
#define ALPN_HTTP1 "\x08http/1.1"
