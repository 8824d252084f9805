#!/bin/sh
# Redis and its benchmark in two unchanged containers, on a bridge network.
# smcsock must be in /opt/smcsock: `sudo tools/dev install /opt/smcsock`.
set -eu

clean_up() {
  docker rm --force smcsock-redis
  docker volume rm smcsock-example
  docker network rm smcsock-example
}
trap 'clean_up >/dev/null' EXIT

docker network create smcsock-example
docker volume create --opt type=tmpfs --opt device=tmpfs --opt o=mode=1777 smcsock-example

run() {
  docker run --network smcsock-example --cap-drop all \
    --volume /opt/smcsock:/opt/smcsock:ro \
    --volume smcsock-example:/run/smcsock \
    --env LD_PRELOAD=/opt/smcsock/lib/smcsock/libsmcsock-preload.so \
    --env SMCSOCK_SHARED_DIR=/run/smcsock \
    "$@"
}

run --detach --name smcsock-redis --user 1001 redis:7 redis-server --save '' --protected-mode no
until docker exec smcsock-redis redis-cli ping; do sleep 1; done
# The summary says how many bytes went through rings.
run --rm --user 1002 --env SMCSOCK_SUMMARY=on redis:7 redis-benchmark -h smcsock-redis -q -c 8 -t get
