# nginx serves a folder to the host, and can reach nothing itself.
#   cordon run --trust --bind site=examples/nginx/site --bind web=8080 examples/nginx/cordon.yaml
#   curl http://127.0.0.1:8080/
cordon: 1
program: /usr/sbin/nginx
args: [-e, stderr, -c, /etc/nginx.conf]
files:
  - {from: nginx.conf, to: /etc/nginx.conf}
limits: {memory: 128MiB, time: 1h}
grants:
  site: {input: /site}
  web: {listen: 8000}
