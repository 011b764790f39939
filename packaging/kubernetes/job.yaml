# Sorts with a heap that is larger than the container's memory limit. See docs/guide/kubernetes.md.
apiVersion: batch/v1
kind: Job
metadata:
  name: farheap-sample
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      # The Service's name does not resolve until a donor is ready.
      initContainers:
        - name: wait-for-donors
          image: farheap:latest
          imagePullPolicy: IfNotPresent
          command: [sh, -c, 'until farheap status "$FARHEAP_SERVER"; do sleep 2; done']
          env: &settings
            - {name: FARHEAP_SERVER, value: "tcp://memserver:7470"}
            - {name: FARHEAP_KEY_FILE, value: /etc/farheap/key}
          volumeMounts: &mounts
            - {name: key, mountPath: /etc/farheap, readOnly: true}
      containers:
        - name: sort
          image: farheap:latest
          imagePullPolicy: IfNotPresent
          # The end of the first process kills the whole container. So that process is a shell, which passes
          # SIGTERM on, and waits until the pager has given the far memory back.
          command:
            - sh
            - -c
            - |
              farheap run --local auto -- "$@" & job=$!
              trap 'kill $job; wait $job; status=$?' TERM
              wait $job
              status=${status:-$?}
              while farheap status --json | grep -q pager_pid; do sleep 0.1; done
              exit $status
            - sh
          args: [sh, -c, "seq 6000000 | sort --buffer-size=1G | cksum"]
          env: *settings
          resources:
            limits: {memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL], add: [SYS_PTRACE]}
            # The runtimes' default profiles forbid userfaultfd.
            seccompProfile: {type: Unconfined}
          volumeMounts: *mounts
      volumes:
        - name: key
          secret: {secretName: farheap-key, defaultMode: 0400}
