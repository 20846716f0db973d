#!/bin/sh
# Makes docs/images/success.png from a folder with otb30.csv and published/: tools/readme_plot.sh DATA
set -eu
out=$(mktemp -d)
trap 'rm -r "$out"' EXIT
trackfleet run "$1/otb30.csv" --out "$out" --rules otb -t fleet -t fs-emkcf -t kcf
for folder in CCOT MKCFup Staple; do
    trackfleet import "$1/published/$folder" --truth "$1/otb30.csv" --name "$folder" --out "$out"
done
trackfleet report "$out"
cp "$out/report/otb30.success.png" "$(dirname "$0")/../docs/images/success.png"
