#!/bin/bash
# Usage: dev_tcp.sh PORT FILE. Talks to an echo server, then prints the SHA-256 of FILE's echo.
set -euo pipefail

expect() {
  local line
  read -r -t 60 line <&3
  [[ $line == "$1" ]] || { echo "got '$line', wanted '$1'" >&2; exit 1; }
}

exec 3<>"/dev/tcp/127.0.0.1/$1"
for turn in {1..200}; do
  echo "builtin $turn" >&3
  expect "builtin $turn"
done
/bin/echo "from a child" >&3
expect "from a child"
echo "to a child" >&3
[[ $(head -c 11 <&3) == "to a child" ]]

cat "$2" >&3 &
head -c "$(stat -c %s "$2")" <&3 | sha256sum
wait $!
echo "the shell again" >&3
expect "the shell again"
exec 3>&-
