#!/bin/bash
# A grant beside a direct connection to the same server on loopback.

servers=()
trap 'kill "${servers[@]}"' EXIT

exec {announced}< <(exec "$PROGRAMS/stream" serve)
servers+=($!)
read -r stream_port <&"$announced"

web_port=$(python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')
openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out ca.pem \
    -subj /CN=web.test -addext subjectAltName=DNS:web.test 2>/dev/null
cat >nginx.conf <<END
daemon off; master_process off; pid pid; error_log stderr;
events {}
http {
    $(printf '%s_temp_path scratch; ' client_body proxy fastcgi uwsgi scgi)
    access_log off; keepalive_requests 100000;
    server {
        listen 127.0.0.1:$web_port ssl; ssl_protocols TLSv1.3;
        ssl_certificate ca.pem; ssl_certificate_key key.pem;
        return 200 hello;
    }
}
END
/usr/sbin/nginx -e stderr -p "$PWD" -c nginx.conf &
servers+=($!)
url=https://web.test:$web_port
direct=(curl -sSf --noproxy '*' --cacert ca.pem --resolve "web.test:$web_port:127.0.0.1")
"${direct[@]}" --retry 5 --retry-connrefused "$url" &>/dev/null

# The guest dials this address, and the grant sends the connection to loopback.
image stream <<END
program: $PROGRAMS/stream
grants: {stream: {tcp: "192.0.2.1:$stream_port", address: 127.0.0.1}}
END
for way in down up; do
    add "$way, direct" "$PROGRAMS/stream" $way 127.0.0.1 "$stream_port"
    add "$way, cordon" --against "$way, direct" \
        "$CORDON" run --trust stream.img -- $way 192.0.2.1 "$stream_port"
done
measure '10 Gbit through tcp (5 Gbit/s is 2000 ms)' 3

web="web: {url: \"$url\", address: 127.0.0.1, ca: ca.pem, read: [GET /**], secret: {basic: me}}"
image curl <<<"program: /usr/bin/curl"$'\n'"grants: {$web}"
echo a-secret-to-add-and-redact >secret
run=("$CORDON" run --trust --secret web=file:secret)
for count in 1 1001; do
    add "$count, direct" "${direct[@]}" "$url/[1-$count]"
    add "$count, cordon" --against "$count, direct" "${run[@]}" curl.img -- -sSf "$url/[1-$count]"
done
measure 'HTTPS requests on one connection (a ms for 1000 more is a µs each)' 7

image plain <<<"program: $PROGRAMS/empty"
image granted <<<"program: $PROGRAMS/empty"$'\n'"grants: {$web}"
add 'no grant' "$CORDON" run plain.img
add 'a url grant' --against 'no grant' "${run[@]}" granted.img
measure 'Starting an empty program' 50
