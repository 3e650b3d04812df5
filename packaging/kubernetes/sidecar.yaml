# An application with Halfway's agent beside it: the agent offers the application as
# cloud/orders, and brings office/db to the pod's own port 5432. Needs Kubernetes 1.29.
#
#   kubectl create secret generic halfway --from-literal=invite=INVITE
#   kubectl apply -f sidecar.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: halfway
data:
  agent.toml: |
    credentials = "/run/secrets/halfway/invite"
    admin = ":7081"

    [[expose]]
    path = "cloud/orders"
    target = "http://127.0.0.1:8080"
    shared = true

    [[connect]]
    path = "office/db"
    local = "5432"
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: orders
spec:
  replicas: 2
  selector:
    matchLabels:
      app: orders
  template:
    metadata:
      labels:
        app: orders
    spec:
      initContainers:
        # With this policy it starts before the application and stops after it.
        - name: halfway
          restartPolicy: Always
          image: registry.example.com/halfway:1 # built from the Dockerfile
          args: [agent, --config, /etc/halfway/agent.toml]
          env:
            - name: HALFWAY_RUNTIME_DIR # for `halfway status`, since /tmp is read-only
              value: /data/run
          startupProbe: # the application starts once office/db has its port
            httpGet: {path: /readyz, port: 7081}
            periodSeconds: 1
            failureThreshold: 120
          livenessProbe:
            httpGet: {path: /livez, port: 7081}
          # A readinessProbe on /readyz would also take the pod out of its Services while the node is away.
          resources:
            requests:
              cpu: 10m
              memory: 64Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
            readOnlyRootFilesystem: true
            runAsNonRoot: true
            seccompProfile:
              type: RuntimeDefault
          volumeMounts:
            - name: config # a whole folder, so that changes arrive and the agent reloads
              mountPath: /etc/halfway
            - name: key # a file, so that a new invite needs no restart
              mountPath: /run/secrets/halfway
            - name: state
              mountPath: /data
      containers:
        - name: orders
          image: registry.example.com/orders:1
      volumes:
        - name: config
          configMap:
            name: halfway
        - name: key
          secret:
            secretName: halfway
        - name: state
          emptyDir: {}
