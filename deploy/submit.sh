#!/bin/sh
# deploy/submit.sh http://HEAD:8265 SOURCE --out URL [any other options of trackfleet run]
# The cluster's nodes have trackfleet and their own credentials. This machine needs only ray[default].
# To send your own tracker along, name its folder in WORKING_DIR.
set -eu
dashboard=$1
shift
exec ray job submit --address "$dashboard" ${WORKING_DIR:+--working-dir "$WORKING_DIR"} -- trackfleet run "$@" --address auto
