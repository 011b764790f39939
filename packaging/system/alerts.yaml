# Prometheus alerts for farheap. They need the metrics of the host service or of each job, and of each memserver.
groups:
  - name: farheap
    rules:
      # The kernel's pressure figures leave these stalls out, so oomd and the kubelet do not see them.
      - alert: FarheapJobStalls
        expr: rate(farheap_stall_seconds_total[5m]) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A job waits for far pages for over a tenth of its time.
          description: Give it more memory with 'farheap resize', or lower its --max-stall.
      - alert: FarheapPagesDegraded
        expr: farheap_pages_degraded > 0 or farheap_swap_pages_degraded > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Some pages of a job or a swap device lack redundancy, and are not being repaired in time.
          description: Start the lost donor again, or add one. 'farheap status PID' shows the job's servers.
      - alert: FarheapDonorFull
        expr: farheap_memserver_free_bytes / farheap_memserver_capacity_bytes < 0.1 and farheap_memserver_draining == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A donor has lent or reserved over nine tenths of its memory.
          description: Once all of a job's donors are full, the job exceeds its budget. Add a donor, or raise --capacity.
      - alert: FarheapSwapShortOfRoom
        expr: farheap_swap_reserved == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The donors no longer keep room for the whole of a swap device.
          description: Once they are full, its writes fail and the kernel keeps those pages in RAM. Add a donor.
