# A static Go program, built on the host.
#   go build -o goroutines main.go && cordon run cordon.yaml
cordon: 1
program: /app/goroutines
files:
  - {from: goroutines, to: /app/goroutines}
