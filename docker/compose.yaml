# One job on one GPU, over $DATA/photos:
#   DATA=/path/to/data OWNER=$(id -u):$(id -g) docker compose -f docker/compose.yaml run --rm extract
services:
  extract:
    build:
      context: ..
      dockerfile: docker/Dockerfile
    command: [extract, photos, --output, features.parquet, --tile, "128", --backend, cuda]
    user: ${OWNER:?set OWNER to the user and group that own the data}
    network_mode: none
    read_only: true
    tmpfs: [/tmp]
    volumes: ["${DATA:?set DATA to the folder that holds photos}:/data", "gputex-cache:/tmp/cache"]
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: 1, capabilities: [gpu]}

# The compiled kernels, which would otherwise be compiled again in every run.
volumes:
  gputex-cache:
