# A memserver on every node that has the label farheap/donor=true. See docs/guide/kubernetes.md.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: memserver
spec:
  selector:
    matchLabels: {app: memserver}
  updateStrategy:
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 1}
  template:
    metadata:
      labels: {app: memserver}
    spec:
      nodeSelector: {farheap/donor: "true"}
      automountServiceAccountToken: false
      # SIGTERM moves the pages of running jobs to the other servers first.
      terminationGracePeriodSeconds: 600
      containers:
        - name: memserver
          image: farheap:latest
          imagePullPolicy: IfNotPresent
          # The second listener is for the probe, and stays TCP when the first becomes rdma://.
          command: [memserver, --listen, "tcp://0.0.0.0:7470", --listen, "tcp://127.0.0.1:7471",
                    --capacity, 4G, --key-file, /etc/farheap/key]
          ports:
            - {name: farheap, containerPort: 7470}
          readinessProbe:
            exec:
              command: [farheap, status, --key-file, /etc/farheap/key, "tcp://127.0.0.1:7471"]
            timeoutSeconds: 5
          resources:
            requests: {cpu: "1", memory: 4352Mi}
            limits: {memory: 4352Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL], add: [IPC_LOCK]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: key, mountPath: /etc/farheap, readOnly: true}
      volumes:
        - name: key
          secret: {secretName: farheap-key, defaultMode: 0400}
---
# Headless, so that the name resolves to the address of every server.
apiVersion: v1
kind: Service
metadata:
  name: memserver
spec:
  clusterIP: None
  selector: {app: memserver}
  ports:
    - {name: farheap, port: 7470}
