#!/bin/sh
# Succeeds if the broker that entrypoint.sh started in this folder has been serving within the last ten seconds.
test -n "$(find healthy -newermt '10 seconds ago' 2>/dev/null)"
