# The same job on two Dask workers with a GPU each:
#   DATA=/path/to/data OWNER=$(id -u):$(id -g) docker compose -f docker/compose.dask.yaml up --exit-code-from extract
# Whoever reaches a scheduler can run code on its workers, so the network is internal and no port is published.
x-gputex: &gputex
  build:
    context: ..
    dockerfile: docker/Dockerfile
  user: ${OWNER:?set OWNER to the user and group that own the data}
  read_only: true
  tmpfs: [/tmp]
  volumes: ["${DATA:?set DATA to the folder that holds photos}:/data", "gputex-cache:/tmp/cache"]

x-worker: &worker
  <<: *gputex
  entrypoint: [dask, worker, "tcp://scheduler:8786", --nthreads, "4", --no-dashboard]
  depends_on: [scheduler]

services:
  scheduler:
    <<: *gputex
    entrypoint: [dask, scheduler, --no-dashboard]
  worker-0:
    <<: *worker
    deploy: {resources: {reservations: {devices: [{driver: nvidia, device_ids: ["0"], capabilities: [gpu]}]}}}
  worker-1:
    <<: *worker
    deploy: {resources: {reservations: {devices: [{driver: nvidia, device_ids: ["1"], capabilities: [gpu]}]}}}
  extract:
    <<: *gputex
    command: [extract, photos, --output, features.parquet, --tile, "128", --scheduler, "tcp://scheduler:8786"]
    depends_on: [worker-0, worker-1]

networks:
  default:
    internal: true

volumes:
  gputex-cache:
