"""Java's HttpClient, which asks for HTTP/2: by ALPN under TLS, and by Upgrade in the clear."""

import json

import yaml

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


def test_javas_client_falls_back_to_http1(cordon, tls_mock, mock):
    for server in tls_mock, mock:
        server.routes["/"] = lambda h: h.reply(200, h.seen.body)
    cordon.write("Main.java", CLIENT)
    spec = yaml.safe_load(cordon("init", "java").expect().out)
    spec["files"].append({"from": "Main.java", "to": "/app/Main.java"})
    spec["grants"] = {"tls": tls_mock.grant(cordon, read=["POST /"]),
                      "clear": mock.grant(cordon, read=["POST /"])}
    outcome = cordon.run("--trust", cordon.write("task.yaml", json.dumps(spec)), "--",
                         "/app/Main.java", tls_mock.url + "/", mock.url + "/", timeout=120).expect()
    assert outcome.out == "HTTP_1_1 hello\n" * 2
    assert not {"Upgrade", "HTTP2-Settings"} & set(mock.requests[0].headers)
