"""Java's HttpClient, which asks for HTTP/2: by ALPN under TLS, and by Upgrade in the clear."""

import json

import yaml

from http2 import nghttpd

CLIENT = """
import java.net.URI;
import java.net.http.*;

public class Main {
    public static void main(String[] urls) throws Exception {
        var client = HttpClient.newHttpClient();
        for (var url : urls) {
            var request = HttpRequest.newBuilder(URI.create(url))
                .header("Content-Type", "text/plain")
                .POST(HttpRequest.BodyPublishers.ofString("hello")).build();
            var response = client.send(request, HttpResponse.BodyHandlers.ofString());
            System.out.println(response.version() + " " + response.body());
        }
    }
}
"""


def test_javas_client_speaks_http2_under_tls_and_its_upgrade_is_ignored(cordon, pki, mock):
    mock.routes["/"] = lambda h: h.reply(200, h.seen.body)
    cordon.write("Main.java", CLIENT)
    with nghttpd(cordon.folder, pki) as server:
        spec = yaml.safe_load(cordon("init", "java").expect().out)
        spec["files"].append({"from": "Main.java", "to": "/app/Main.java"})
        spec["grants"] = {"tls": server.grant(cordon, read=["POST /"]),
                          "clear": mock.grant(cordon, read=["POST /"])}
        outcome = cordon.run("--trust", cordon.write("task.yaml", json.dumps(spec)), "--",
                             "/app/Main.java", server.url + "/", mock.url + "/",
                             timeout=120).expect()
    assert outcome.out == "HTTP_2 hello\nHTTP_1_1 hello\n"
    assert not {"Upgrade", "HTTP2-Settings"} & set(mock.requests[0].headers)
