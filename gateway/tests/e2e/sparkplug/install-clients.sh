#!/usr/bin/env bash
# Installs the two Sparkplug clients that the tests run. pysparkplug needs an older paho than the other tests do.
set -euo pipefail
cd "$(dirname "$0")/../../../.."
folder=target/sparkplug-clients
npm install --prefix "$folder" --ignore-scripts --no-audit --no-fund --silent sparkplug-client@3.2.4
pip install -q --upgrade --target "$folder/python" pysparkplug==0.6.1
