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
      containers:
        - name: sort
          image: farheap:latest
          imagePullPolicy: IfNotPresent
          command: [farheap, run, --local, auto, --, sh, -c, "seq 6000000 | sort --buffer-size=1G | cksum"]
          env:
            - {name: FARHEAP_SERVER, value: "tcp://memserver:7470"}
            - {name: FARHEAP_KEY_FILE, value: /etc/farheap/key}
          resources:
            limits: {memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL], add: [SYS_PTRACE]}
            # The runtimes' default profiles forbid userfaultfd.
            seccompProfile: {type: Unconfined}
          volumeMounts:
            - {name: key, mountPath: /etc/farheap, readOnly: true}
      volumes:
        - name: key
          secret: {secretName: farheap-key, defaultMode: 0400}
