#!/usr/bin/env bash
# Each alert fires for its lasting fault, and for nothing slight or brief.
exec promtool test rules tests/fleet/alerts_test.yaml
