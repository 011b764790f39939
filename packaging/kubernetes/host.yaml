# The host service on every node that has the label farheap/paged=true. It pages the pods that its settings name,
# and those need no change. See docs/guide/kubernetes.md.
apiVersion: v1
kind: ConfigMap
metadata:
  name: farheap-host
data:
  host.conf: |
    metrics = :9472
    # Each burstable pod that runs Redis becomes one job.
    cgroup = /kubepods.slice/kubepods-burstable.slice/*.slice --program redis-server --local 100% --max-stall 1%
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: farheap-host
spec:
  selector:
    matchLabels: {app: farheap-host}
  template:
    metadata:
      labels: {app: farheap-host}
    spec:
      nodeSelector: {farheap/paged: "true"}
      automountServiceAccountToken: false
      # The pagers run in the node's own namespaces, so they outlive this pod.
      hostPID: true
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      containers:
        - name: host
          image: farheap:latest
          imagePullPolicy: IfNotPresent
          command: [farheap, host, --config, /etc/farheap/settings/host.conf]
          env:
            - {name: FARHEAP_SERVER, value: "tcp://memserver:7470"}
            - {name: FARHEAP_KEY_FILE, value: /etc/farheap/secret/key}
          ports:
            - {name: metrics, containerPort: 9472}
          securityContext: {privileged: true}
          volumeMounts:
            - {name: settings, mountPath: /etc/farheap/settings, readOnly: true}
            - {name: key, mountPath: /etc/farheap/secret, readOnly: true}
            - {name: run, mountPath: /run/farheap}
      volumes:
        - name: settings
          configMap: {name: farheap-host}
        - name: key
          secret: {secretName: farheap-key, defaultMode: 0400}
        - name: run
          hostPath: {path: /run/farheap, type: DirectoryOrCreate}
