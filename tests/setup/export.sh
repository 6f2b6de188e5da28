# shellcheck shell=bash disable=SC2154 # tests/setup.sh sources this, and sets the variables.
# The OpenTelemetry SDKs and receivers of tests/e2e/export. otel-tui holds the Collector's own OTLP receiver.

if [[ $goal == test ]]; then parts+=(export); fi

fetch_export() {
    local prefix=$cache/conda/envs/export
    "${MICROMAMBA:?the export tests need micromamba: install it, or set MICROMAMBA}" create -qy -r "$cache/conda" \
        -n export --override-channels -c conda-forge python=3.13 nodejs=22 otel-tui=0.7 grpcio pip pyte
    "$prefix/bin/pip" install -q --no-cache-dir --root-user-action=ignore \
        opentelemetry-sdk==1.45.2 opentelemetry-exporter-otlp-proto-http==1.45.2
    PATH=$prefix/bin:$PATH npm install --prefix "$prefix/sdk" --cache "$PWD/npm" --no-audit --no-fund \
        @opentelemetry/sdk-node@0.301.2
    ln -s "$prefix" root
}
