#!/bin/sh
# Runs a broker. Options, or a settings file, go to `ottla serve`; any other command is run as it is.
set -eu

case ${1:-} in
  *.properties) ;;
  "" | -*)
    # Without a file, a broker that would have no address to give out gets one that suits a container.
    if [ -z "${KAFKA_ADVERTISED_LISTENERS:-}${KAFKA_CFG_ADVERTISED_LISTENERS:-}${KAFKA_ADVERTISED_HOST_NAME:-}" ]; then
      case ${KAFKA_CFG_LISTENERS:-${KAFKA_LISTENERS:-://:}} in
        *://:* | *://0.0.0.0:*)
          if [ -n "${KAFKA_ZOOKEEPER_CONNECT:-}${KAFKA_CFG_ZOOKEEPER_CONNECT:-}" ]; then
            export KAFKA_ADVERTISED_HOST_NAME="${HOSTNAME:-$(uname -n)}" # Other containers know it by this name.
          else
            export KAFKA_ADVERTISED_HOST_NAME=localhost # For a published port.
          fi
          ;;
      esac
    fi
    ;;
  *) exec "$@" ;;
esac
exec ottla serve --health-file healthy "$@"
