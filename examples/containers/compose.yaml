# Redis and its benchmark as two unchanged services.
# smcsock must be in /opt/smcsock: `sudo tools/dev install /opt/smcsock`.
#
#   docker compose run --rm benchmark
#   docker compose down --volumes

x-smcsock: &smcsock
  volumes:
    - /opt/smcsock:/opt/smcsock:ro
    - smcsock:/run/smcsock
  environment:
    LD_PRELOAD: /opt/smcsock/lib/smcsock/libsmcsock-preload.so
    SMCSOCK_SHARED_DIR: /run/smcsock
    # At its exit, a program says how many bytes went through rings.
    SMCSOCK_SUMMARY: "on"

services:
  redis:
    <<: *smcsock
    image: redis:7
    command: [redis-server, --save, "", --protected-mode, "no"]

  benchmark:
    <<: *smcsock
    image: redis:7
    command:
      - sh
      - -c
      - until redis-cli -h redis ping; do sleep 1; done; exec redis-benchmark -h redis -q -c 8 -t get
    depends_on: [redis]

volumes:
  smcsock:
    driver_opts:
      type: tmpfs
      device: tmpfs
      o: mode=1777
