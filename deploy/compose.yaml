# docker compose --file deploy/compose.yaml up --detach --wait --scale broker=5
#
# `stop` and `start` keep the data. After `down`, the next `up` makes a new, empty cluster.
name: ottla

services:
  zookeeper:
    image: zookeeper:3.9
    restart: unless-stopped
    healthcheck:
      test: ["CMD", "zkServer.sh", "status"]
      interval: 10s
      start_period: 1m

  # No id, name, published port or named volume, since each copy needs its own. Each takes an id from the cluster,
  # keeps it in the image's volume, and advertises its container's name.
  broker:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    restart: unless-stopped
    depends_on:
      zookeeper:
        condition: service_healthy
    deploy:
      replicas: 3
    stop_grace_period: 2m
    environment:
      KAFKA_ZOOKEEPER_CONNECT: zookeeper:2181
      KAFKA_DEFAULT_REPLICATION_FACTOR: ${REPLICAS:-3}
      KAFKA_MIN_INSYNC_REPLICAS: 2
      KAFKA_CREATE_TOPICS: ${KAFKA_CREATE_TOPICS:-}
