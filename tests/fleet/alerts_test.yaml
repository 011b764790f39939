rule_files: [../../packaging/system/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'farheap_stall_seconds_total{case="steady"}', values: 0+12x30}
      - {series: 'farheap_stall_seconds_total{case="slight"}', values: 0+3x30}
      - {series: 'farheap_stall_seconds_total{case="burst"}', values: 0x12 60x18}
      - {series: 'farheap_pages_degraded{case="stuck"}', values: 9x30}
      - {series: 'farheap_pages_degraded{case="repaired"}', values: 0x17 9 5 1 0x9}
      - {series: 'farheap_memserver_free_bytes{case="full"}', values: 5x30}
      - {series: 'farheap_memserver_capacity_bytes{case="full"}', values: 100x30}
      - {series: 'farheap_memserver_draining{case="full"}', values: 0x30}
      - {series: 'farheap_memserver_free_bytes{case="roomy"}', values: 20x30}
      - {series: 'farheap_memserver_capacity_bytes{case="roomy"}', values: 100x30}
      - {series: 'farheap_memserver_draining{case="roomy"}', values: 0x30}
      - {series: 'farheap_memserver_free_bytes{case="draining"}', values: 5x30}
      - {series: 'farheap_memserver_capacity_bytes{case="draining"}', values: 100x30}
      - {series: 'farheap_memserver_draining{case="draining"}', values: 1x30}
      - {series: 'farheap_swap_pages_degraded{case="swap"}', values: 9x30}
      - {series: 'farheap_swap_reserved{case="short"}', values: 0x30}
      - {series: 'farheap_swap_reserved{case="kept"}', values: 1x30}
    promql_expr_test:
      - expr: count by (alertname, case) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="FarheapJobStalls", case="steady"}', value: 1}
          - {labels: '{alertname="FarheapPagesDegraded", case="stuck"}', value: 1}
          - {labels: '{alertname="FarheapDonorFull", case="full"}', value: 1}
          - {labels: '{alertname="FarheapPagesDegraded", case="swap"}', value: 1}
          - {labels: '{alertname="FarheapSwapShortOfRoom", case="short"}', value: 1}
