# Workers hold no state outside Kafka, so a Deployment is enough. Scale it up to the number of partitions.
apiVersion: v1
kind: ConfigMap
metadata:
  name: driftwarden
data:
  driftwarden.toml: |
    [kafka]
    brokers = "kafka.example:9093"
    username = "driftwarden"
    password_file = "/run/secrets/kafka/password"
    ca_file = "/run/secrets/kafka/ca.crt"

    [drift]
    baseline = "7d"
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: driftwarden-worker
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: driftwarden-worker}
  template:
    metadata:
      labels: {app.kubernetes.io/name: driftwarden-worker}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "8066"}
    spec:
      terminationGracePeriodSeconds: 120
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: worker
          image: driftwarden:0.1.0
          args: [worker, --config, /etc/driftwarden/driftwarden.toml, --http-host, 0.0.0.0, --http-port, "8066"]
          ports:
            - {name: http, containerPort: 8066}
          resources:
            requests: {cpu: "1", memory: 2Gi}
            limits: {memory: 4Gi}
          startupProbe:
            httpGet: {path: /live, port: http}
            periodSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /live, port: http}
            periodSeconds: 20
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /ready, port: http}
            timeoutSeconds: 10
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: settings, mountPath: /etc/driftwarden, readOnly: true}
            - {name: kafka, mountPath: /run/secrets/kafka, readOnly: true}
            - {name: cache, mountPath: /var/cache/driftwarden}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: settings, configMap: {name: driftwarden}}
        - {name: kafka, secret: {secretName: driftwarden-kafka}}
        - {name: cache, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: driftwarden-worker
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: driftwarden-worker}
