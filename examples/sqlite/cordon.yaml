# A database on a volume. Each run adds a row, and lists the rows of all runs so far.
#   echo hello | cordon run --bind db=notes cordon.yaml
cordon: 1
program: /usr/bin/sqlite3
args:
  - -bail
  - /db/notes.sqlite
  - PRAGMA journal_mode = WAL
  - CREATE TABLE IF NOT EXISTS notes (text TEXT)
  - .import /dev/stdin notes
  - SELECT rowid, text FROM notes
  - PRAGMA integrity_check
env: {HOME: /tmp}
grants:
  db: {volume: /db, size: 64MiB}
