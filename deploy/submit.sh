#!/bin/sh
# deploy/submit.sh http://HEAD:8265 SOURCE --out URL [any other options of trackfleet run]
# The cluster's nodes have trackfleet and their own credentials. This machine needs only ray[default].
set -eu
dashboard=$1
shift
exec ray job submit --address "$dashboard" -- trackfleet run "$@" --address auto
